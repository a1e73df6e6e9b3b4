// Random numbers are pointwise functions of a seed and a position, and `sample` draws tokens with them.
#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/order.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/lowering/reductions.hpp"

namespace kiln {
namespace {

constexpr std::string_view kRandom = "functions/random.cuh";

// The scheduler takes a function of reals for a costly one.
constexpr Function kBits = {"random_bits", 2, "random_bits({operands})", Kind::real, Kind::real, kRandom};
constexpr Function kSeedOfDraw = {"random_bits", 3,          "seed_of_draw({operands})",
                                  Kind::real,    Kind::real, kRandom};
constexpr Function kUniform = {"uniform", 1, "uniform_from({x})", Kind::integer, Kind::integer, kRandom};
constexpr Function kNormal = {"normal", 1, "normal_from({x})", Kind::real, Kind::real, kRandom};
constexpr Function kGumbel = {"gumbel", 1, "gumbel_from({x})", Kind::real, Kind::real, kRandom};

// Positions of this dtype tell the compiler which of them share a block of Philox.
NodePtr places_in(const Dims& shape) { return load_node({kPositions, u64, contiguous_layout(shape)}); }

// An argument that broadcasts to `shape`, as `type`.
NodePtr setting(const Call& call, int i, const Scalar& usual, const Dims& shape, DType type) {
  const Array value = call.array_or(i, usual);
  if (kind_of(value.dtype) > kind_of(type) || value.dtype == boolean) {
    fail(ErrorCode::dtype, "{} must be {}", call.arguments[i].quoted(),
         type == f32 ? "a real number" : "an integer");
  }
  if (!value.shape.empty() && value.shape != shape) {
    fail(ErrorCode::shape, "{} must be a number, or a tensor of rank 0{}", call.arguments[i].quoted(),
         shape.empty() ? "" : " or of shape " + to_string(shape));
  }
  // Up to five of these share a kernel.
  const bool is_simple = nodes_of(value.node).size() <= 16 && with_indices(views_of(value.node)).size() <= 1;
  return converted(is_simple ? value : copy_to_temporary(call.program, value), type);
}

Array lower_bits(const Call& call) {
  const Dims shape = call.integers(1);
  Roots operands = {setting(call, 0, 0, {}, u64), places_in(shape)};
  if (call.has(2)) operands.push_back(setting(call, 2, 0, {}, u64));
  return {call_node(kBits, u32, operands), u32, shape};
}

Array distributed(const Function& function, const Array& bits) {
  return {call_node(function, f32, {bits.node}), f32, bits.shape};
}

// The largest of logits plus Gumbel noise is a draw from their softmax, and needs no order.
Array with_noise(const Call& call, const Array& logits, const Array& seeds, const Array& temperature) {
  Program& program = call.program;
  const auto for_each_token = [&](const Array& of_row) {
    return with_axis(program, of_row, of_row.rank(), 1);
  };
  const Array bits = {call_node(kBits, u32, {for_each_token(seeds).node, places_in({logits.shape.back()})}),
                      u32, logits.shape};
  // The noise stays finite, so that it cannot lift a logit of -inf.
  const Array is_warm = apply(program, "greater", {temperature, constant(0)});
  const Array capped = apply(program, "minimum", {temperature, constant(1e30)});
  const Array scale = for_each_token(apply(program, "where", {is_warm, capped, constant(0)}));
  const Array noise = apply(program, "multiply", {scale, distributed(kGumbel, bits)});
  return reduce(program, Reducer::argmax, apply(program, "add", {logits, noise}),
                {Dims{-1}, false, call.text});
}

Array lower_sample(const Call& call) {
  Program& program = call.program;
  const Array logits = as_tensor(call.array(0));
  if (kind_of(logits.dtype) != Kind::real) fail(ErrorCode::dtype, "logits must be real");
  if (logits.shape.empty() || logits.shape.back() == 0) {
    fail(ErrorCode::shape, "logits need a last axis with a token at least");
  }
  const Dims rows(logits.shape.begin(), logits.shape.end() - 1);
  const NodePtr row = call.array(1).shape.empty() ? places_in(rows) : converted(constant(0), u64);
  const Array seeds = {
      call_node(kSeedOfDraw, u64, {setting(call, 1, 0, rows, u64), row, setting(call, 2, 0, rows, u64)}), u64,
      rows};
  const NodePtr temperature = setting(call, 3, 1, rows, f32);
  NodePtr top_k = setting(call, 4, 0, rows, i64);
  const NodePtr top_p = setting(call, 5, 1, rows, f32);

  const bool has_fixed_k = !call.has(4) || call.array(4).is_integer_scalar();
  const Int k = has_fixed_k && call.has(4) ? call.integer(4) : 0;
  if (k < 0) fail(ErrorCode::argument, "top_k is {}, and cannot be negative; 0 keeps every token", k);
  if (has_fixed_k && k == 0 && literal_of(call.array_or(5, 1)) >= 1) {
    return with_noise(call, logits, seeds, {temperature, f32, rows});
  }
  if (has_fixed_k) top_k = constant(0).node;

  const Int length = logits.shape.back();
  const auto [values, tokens] =
      sorted(program, logits, logits.rank() - 1, true, k > 0 ? std::min(k, length) : length, call.text);
  const NodePtr uniform = call_node(kUniform, f32, {convert_node(seeds.node, u32)});
  const Draw draw = {
      stored_view(program, values, f32), stored_view(program, tokens), {temperature, top_k, top_p, uniform}};
  return add_anchor(program, draw, {i64, i64, rows}, call.text);
}

}  // namespace

Builtins random_builtins() {
  const std::vector<std::string_view> parameters = {"seed", "shape", "offset"};
  return {
      {"random_bits", parameters, 2, lower_bits},
      {"uniform", parameters, 2, [](const Call& call) { return distributed(kUniform, lower_bits(call)); }},
      {"normal", parameters, 2, [](const Call& call) { return distributed(kNormal, lower_bits(call)); }},
      {"sample", {"logits", "seed", "offset", "temperature", "top_k", "top_p"}, 2, lower_sample}};
}

}  // namespace kiln
