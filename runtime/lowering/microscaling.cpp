// A block is a row of a view with one more axis, so quantizing is a row program like any other.
#include "runtime/lowering/microscaling.hpp"

#include "base/fail.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/lowering/reductions.hpp"

namespace kiln {
namespace {

constexpr Int kBlockSize = 32;

constexpr std::string_view kHeader = "functions/microscaling.cuh";
constexpr Function kScaleForE4m3 = {"mx_scale", 1, "mx_scale<8, 2>({x})", Kind::real, Kind::real, kHeader};
constexpr Function kScaleForE5m2 = {"mx_scale", 1, "mx_scale<15, 2>({x})", Kind::real, Kind::real, kHeader};
constexpr Function kScaleForE2m1 = {"mx_scale", 1, "mx_scale<2, 1>({x})", Kind::real, Kind::real, kHeader};
constexpr Function kToE2m1 = {"to_e2m1", 1, "round_to_e2m1({x})", Kind::real, Kind::real, kHeader};
constexpr Function kFromE2m1 = {"e2m1", 1, "e2m1_to_f32({x})", Kind::integer, Kind::integer, kHeader};
constexpr Function kFactor = {"mx_factor", 1, "mx_factor({x})", Kind::integer, Kind::integer, kHeader};
constexpr Function kReciprocal = {"mx_reciprocal", 1,      "mx_reciprocal({x})", Kind::integer,
                                  Kind::integer,   kHeader};

Array mapped(const Function& function, const Array& x, DType dtype) {
  return {make_node({.form = Node::Form::call, .type = dtype, .operands = {x.node}, .function = &function}),
          dtype, x.shape};
}

// Neighbouring blocks of one size. Their views have the axes (block, element) in place of `axis`.
struct Blocks {
  int axis;
  Int first, count, size;

  Layout elements(const Layout& all) const { return split(all, first * kBlockSize, size); }
  Layout scales(const Layout& all) const { return split(all, first, 1); }

  Layout split(const Layout& all, Int start, Int each) const {
    const Layout part = slice(all, axis, start, start + (count * each), 1);
    Dims shape = part.shape;
    shape[axis] = each;
    shape.insert(shape.begin() + axis, count);
    return reshape(part, shape).value();
  }
};

// The whole blocks, and the short one.
std::vector<Blocks> blocks_of(const Dims& shape, int axis) {
  if (shape.size() == kMaxRank) {
    fail(ErrorCode::limit, "blocks take one more axis, so the rank can be {} at most", kMaxRank - 1);
  }
  const Int extent = shape[axis];
  std::vector<Blocks> all;
  if (extent >= kBlockSize) all.push_back({axis, 0, extent / kBlockSize, kBlockSize});
  if (extent % kBlockSize > 0) all.push_back({axis, extent / kBlockSize, 1, extent % kBlockSize});
  return all;
}

// Two codes of fp4 share a byte.
Array repacked(Program& program, std::string_view function, const Array& x) {
  return call(program, function, {object_of(x), object_of(constant(4))}, {}).array;
}

Dims shape_of_scales(Dims shape, int axis) {
  shape[axis] = ceil_div(shape[axis], kBlockSize);
  return shape;
}

}  // namespace

Quantized quantize_mx(Program& program, const Array& input, const Object& format, Int axis) {
  const Array x = as_tensor(input);
  if (kind_of(x.dtype) != Kind::real) {
    fail(ErrorCode::dtype, "quantize_mx takes reals, and not {}", name_of(x.dtype));
  }
  const bool is_fp4 = format.string == kFp4;
  const DType dtype = is_fp4 ? u8 : format.as_dtype();
  if (!is_fp4 && !is_fp8(dtype)) {
    fail(ErrorCode::dtype, "quantize_mx gives f4e2m1, f8e4m3 or f8e5m2, and not {}", name_of(dtype));
  }
  const int along = checked_axis(axis, static_cast<int>(x.shape.size()));
  const View values = add_temporary(program, dtype, x.shape);
  const View scales = add_temporary(program, u8, shape_of_scales(x.shape, along));
  for (const Blocks& blocks : blocks_of(x.shape, along)) {
    const Relayout elements = [&](const Layout& all) { return blocks.elements(all); };
    const Array part = viewed(program, x, elements);
    const Array amax = reduce(program, Reducer::max, apply(program, "abs", {part}), {Dims{along + 1}, true});
    const Array scale = mapped(is_fp4            ? kScaleForE2m1
                               : dtype == f8e4m3 ? kScaleForE4m3
                                                 : kScaleForE5m2,
                               amax, u8);
    const Array scaled = apply(program, "multiply", {part, mapped(kReciprocal, scale, f32)});
    store(program, relaid(values, elements), is_fp4 ? mapped(kToE2m1, scaled, u8) : scaled);
    store(program, relaid(scales, [&](const Layout& all) { return blocks.scales(all); }), scale);
  }
  return {is_fp4 ? repacked(program, "pack_bits", array_of(values)) : array_of(values), array_of(scales)};
}

Array dequantize_mx(Program& program, const Quantized& quantized, Int axis) {
  const auto& [codes, s] = quantized;
  if ((!is_fp8(codes.dtype) && codes.dtype != u8) || s.dtype != u8) {
    fail(ErrorCode::dtype, "q must be f8e4m3, f8e5m2, or u8 that holds pairs of f4e2m1, and s must be u8");
  }
  const Array q = codes.dtype == u8 ? mapped(kFromE2m1, repacked(program, "unpack_bits", codes), f32) : codes;
  const int along = checked_axis(axis, static_cast<int>(q.shape.size()));
  if (const Dims shape = shape_of_scales(q.shape, along); s.shape != shape) {
    fail(ErrorCode::shape, "s must have the shape {}: one scale for each {} along axis {}", to_string(shape),
         kBlockSize, along);
  }
  const View values = add_temporary(program, f32, q.shape);
  for (const Blocks& blocks : blocks_of(q.shape, along)) {
    const Relayout elements = [&](const Layout& all) { return blocks.elements(all); };
    const Array scale = viewed(program, s, [&](const Layout& all) { return blocks.scales(all); });
    store(program, relaid(values, elements),
          apply(program, "multiply", {viewed(program, q, elements), mapped(kFactor, scale, f32)}));
  }
  return array_of(values);
}

}  // namespace kiln
