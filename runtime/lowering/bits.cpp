// Functions that read the same bits in another way.
#include "base/fail.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

constexpr std::string_view kBits = "functions/bits.cuh";
constexpr Function kPart = {"bitcast", 2, "part_of_bits<{T}>({x}, {y})", Kind::truth, Kind::complex, kBits};
constexpr Function kJoin = {"bitcast", 0, "joined_bits<{T}>({operands})", Kind::truth, Kind::complex, kBits};
constexpr Function kField = {"unpack_bits", 3, "u8({x} >> {y} & {z})", Kind::integer, Kind::integer};
constexpr Function kInsert = {"pack_bits", 3, "u8({x} >> {z} | {y} << (8 - {z}))", Kind::integer,
                              Kind::integer};

NodePtr small_constant(Int value) { return convert_node(constant(value).node, i32); }

void check_last_axis(const Array& x, Int multiple) {
  if (x.shape.empty()) {
    fail(ErrorCode::shape, "the last axis changes its extent, and this {} has no axis", name_of(x.dtype));
  }
  if (x.shape.back() % multiple != 0) {
    fail(ErrorCode::shape, "the last axis must have a multiple of {} elements, and has {}", multiple,
         x.shape.back());
  }
}

// Each element becomes `count` neighbours. `part` is given it, and the part's number times `step`.
Array in_parts(Program& program, const Array& x, Int count, Int step, DType dtype,
               const std::function<NodePtr(NodePtr, NodePtr)>& part) {
  check_last_axis(x, 1);
  const Array wide = with_axis(program, kept_small(program, x), x.rank(), count);
  Dims shape = x.shape;
  shape.back() *= count;
  return reshaped(
      program, {part(wide.node, load_node({kPositions, i32, {{count}, {step}}})), dtype, wide.shape}, shape);
}

// x[..., 0::count], x[..., 1::count] and so on.
std::vector<Array> strands_of(Program& program, const Array& x, Int count) {
  check_last_axis(x, count);
  std::vector<Array> strands;
  Roots roots;
  for (Int i = 0; i < count; ++i) {
    strands.push_back(sliced(program, x, x.rank() - 1, i, x.shape.back(), count));
    roots.push_back(strands.back().node);
  }
  const bool is_stored = x.node->form == Node::Form::load && !x.node->view.lookup;
  if (is_stored || fits_one_kernel(roots, x.shape, kLongestShortAxis)) return strands;
  return strands_of(program, copy_to_temporary(program, x), count);
}

Array lower_bitcast(const Call& call) {
  const Array given = as_tensor(call.array(0));
  const Array x = cast(given, given.dtype);
  const DType dtype = call.arguments[1].as_dtype();
  if (dtype == boolean && x.dtype != boolean) fail(ErrorCode::dtype, "a bool must be 0 or 1; write x != 0");
  if (size_of(dtype) == size_of(x.dtype)) {
    return {call_node(kJoin, dtype, {fitted(call.program, x, x.shape).node}), dtype, x.shape};
  }
  if (size_of(dtype) < size_of(x.dtype)) {
    return in_parts(call.program, x, size_of(x.dtype) / size_of(dtype), 1, dtype,
                    [&](NodePtr whole, NodePtr number) {
                      return call_node(kPart, dtype, {std::move(whole), std::move(number)});
                    });
  }
  const std::vector<Array> strands = strands_of(call.program, x, size_of(dtype) / size_of(x.dtype));
  Roots parts(strands.size());
  std::ranges::transform(strands, parts.begin(), &Array::node);
  return {call_node(kJoin, dtype, parts), dtype, strands.front().shape};
}

Int checked_bits(const Call& call) {
  const Int bits = call.integer(1);
  if (bits != 1 && bits != 2 && bits != 4) {
    fail(ErrorCode::argument, "bits must be 1, 2 or 4, and not {}", bits);
  }
  return bits;
}

Array lower_unpack(const Call& call) {
  const Array& q = call.array(0);
  const Int bits = checked_bits(call);
  if (q.dtype != u8) fail(ErrorCode::dtype, "q must be u8; bitcast it first");
  return in_parts(call.program, q, 8 / bits, bits, u8, [&](NodePtr byte, NodePtr shift) {
    return call_node(kField, u8, {std::move(byte), std::move(shift), small_constant((1 << bits) - 1)});
  });
}

// Each field enters at the top of the byte, which drops its higher bits.
Array lower_pack(const Call& call) {
  const Int bits = checked_bits(call);
  check_storable(call.array(0), u8);
  const std::vector<Array> fields = strands_of(call.program, cast(call.array(0), u8), 8 / bits);
  NodePtr byte = small_constant(0);
  for (const Array& field : fields) byte = call_node(kInsert, u8, {byte, field.node, small_constant(bits)});
  return {byte, u8, fields.front().shape};
}

}  // namespace

Builtins bit_builtins() {
  return {{"bitcast", {"x", "dtype"}, 2, lower_bitcast},
          {"unpack_bits", {"q", "bits"}, 2, lower_unpack},
          {"pack_bits", {"x", "bits"}, 2, lower_pack}};
}

}  // namespace kiln
