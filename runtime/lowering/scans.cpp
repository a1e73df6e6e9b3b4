// Says for each scan what its states are, and how segments cut it.
#include "runtime/lowering/scans.hpp"

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/lowering/shapes.hpp"

namespace kiln {
namespace {

NodePtr term_of(const Array& x, DType dtype) { return convert_node(x.node, compute_dtype(dtype)); }

// The arguments from `first` on are `reverse` and `lengths`.
Array scanned(const Call& call, int first, Scan scan, DType dtype) {
  Program& program = call.program;
  const Result result = {compute_dtype(dtype), dtype, scan.shape};
  scan.is_reversed = call.truth(first);
  if (!call.has(first + 1)) return add_anchor(program, scan, result, call.text);
  if (scan.axis != 0) fail(ErrorCode::shape, "segments lie along axis 0, and not along axis {}", scan.axis);

  const Array places = as_column(program, places_in_segments(program, call.bounds(first + 1), scan.shape[0]),
                                 static_cast<int>(scan.shape.size()));
  const Array opens =
      apply(program, "less_equal", {scan.is_reversed ? rolled(program, places, 0, -1) : places, constant(1)});
  Fold& fold = scan.fold;
  fold.operands.push_back(opens.node);
  fold = {"Segmented",
          fold.type(),
          fold.state_bytes + size_of(result.type),
          fold.operands,
          formatted("Segmented<{}>::State{{{}, {{}}}}", fold.type(), fold.term),
          {fold.name()}};
  const Array results = add_anchor(program, scan, result, call.text);
  const NodePtr is_spare = apply(program, "equal", {places, constant(0)}).node;
  return {call_node(*find_function("where"), result.type,
                    {is_spare, converted(constant(0), result.type), results.node}),
          dtype, scan.shape};
}

// Its segments lie along axis 0, so with those the axis need not be named.
std::pair<Array, int> operand_of(const Call& call) {
  const Array x = as_tensor(call.array(0));
  if (!call.has(3) || x.shape.empty()) return call.along_axis(1);
  return {kept_small(call.program, x), call.has(1) ? call.axis(1, x.rank(), 0) : 0};
}

Array lower_cumsum(const Call& call) {
  const auto [x, axis] = operand_of(call);
  const DType dtype = sum_dtype(x.dtype);
  return scanned(call, 2, {Fold::of("Sum", term_of(x, dtype)), x.shape, axis, false}, dtype);
}

Array lower_cumprod(const Call& call) {
  const auto [x, axis] = operand_of(call);
  const DType dtype = sum_dtype(x.dtype);
  const bool is_real = kind_of(dtype) == Kind::real;
  Fold fold = Fold::of(is_real ? "RunningProd" : "Prod", term_of(x, dtype));
  if (is_real) {
    fold.state_bytes *= 2;
    fold.term = fold.type() + "::state_of({})";
  }
  return scanned(call, 2, {fold, x.shape, axis, false}, dtype);
}

Array keep_extreme(const Call& call, std::string_view reducer) {
  const auto [x, axis] = operand_of(call);
  check_ordered(x);
  return scanned(call, 2, {Fold::of(reducer, term_of(x, x.dtype)), x.shape, axis, false}, x.dtype);
}

Array lower_logcumsumexp(const Call& call) {
  const auto [x, axis] = operand_of(call);
  if (kind_of(x.dtype) == Kind::complex) fail(ErrorCode::dtype, "logcumsumexp does not take complex numbers");
  const DType dtype = kind_of(x.dtype) == Kind::real ? promote(x.dtype, x.dtype) : f32;
  Fold fold = Fold::of("LogSumExp", term_of(x, dtype));
  fold.state_bytes *= 2;
  fold.term = fold.type() + "::State{{}, 1}";
  return scanned(call, 2, {fold, x.shape, axis, false}, dtype);
}

Array lower_linear_scan(const Call& call) {
  const Array a = kept_small(call.program, call.array(0));
  const Array b = kept_small(call.program, call.array(1));
  const Array term = as_tensor(apply(call.program, "multiply", {a, b}));
  const DType dtype = sum_dtype(term.dtype);
  Fold fold = Fold::of("Linear", term_of(term, dtype));
  fold.operands = {converted(a, compute_dtype(dtype)), converted(b, compute_dtype(dtype))};
  fold.state_bytes *= 2;
  fold.term = fold.type() + "::State{{}, {}}";
  return scanned(call, 3, {fold, term.shape, call.axis(2, term.rank(), 0), false}, dtype);
}

}  // namespace

Array prefix_sums(Program& program, const Array& x, DType dtype, std::string_view text) {
  return add_anchor(program, Scan{Fold::of("Sum", term_of(x, dtype)), x.shape, 0, false},
                    {dtype, dtype, x.shape}, text);
}

Builtins scan_builtins() {
  const std::vector<std::string_view> parameters = {"x", "axis", "reverse", "lengths"};
  return {{"cumsum", parameters, 1, lower_cumsum},
          {"cumprod", parameters, 1, lower_cumprod},
          {"cummax", parameters, 1, [](const Call& call) { return keep_extreme(call, "Max"); }},
          {"cummin", parameters, 1, [](const Call& call) { return keep_extreme(call, "Min"); }},
          {"logcumsumexp", parameters, 1, lower_logcumsumexp},
          {"linear_scan", {"a", "b", "axis", "reverse", "lengths"}, 3, lower_linear_scan}};
}

}  // namespace kiln
