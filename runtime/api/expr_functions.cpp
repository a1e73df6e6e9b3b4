// The functions of C++ expressions. Each spells its call as program text.
#include "base/fail.hpp"
#include "runtime/api/expr_node.hpp"
#include "runtime/core/layout.hpp"
#include "runtime/ir/user_code.hpp"

namespace kiln {

using detail::ExprNode;
using detail::function_call;

namespace {

std::string pattern_of_call(std::string_view name, std::size_t operands) {
  std::string pattern(name);
  pattern += '(';
  for (std::size_t i = 0; i < operands; ++i) pattern += i == 0 ? "$" : ", $";
  pattern += ')';
  return pattern;
}

using Keyword = std::pair<std::string, OptionalExpr>;

Expr call_with_keywords(std::string_view name, std::vector<Expr> operands,
                        const std::vector<Keyword>& keywords) {
  std::string pattern = pattern_of_call(name, operands.size());
  pattern.pop_back();
  for (const auto& [keyword, value] : keywords) {
    if (!value) continue;
    pattern += formatted(", {}=$", keyword);
    operands.push_back(*value);
  }
  return ExprNode::make(pattern + ")", std::move(operands));
}

// The lengths come after `operands`, and `keywords` after them.
Expr call_on_segments(std::string_view name, std::vector<Expr> operands, const Lengths& lengths,
                      std::string_view keywords = {}, const std::vector<Expr>& values = {}) {
  std::string pattern = formatted("{}(", name);
  for (std::size_t i = 0; i < operands.size(); ++i) pattern += "$, ";
  const auto [keyword, bounds] = ExprNode::argument_for(lengths);
  pattern += formatted("{}=${})", keyword, keywords);
  operands.push_back(bounds);
  operands.insert(operands.end(), values.begin(), values.end());
  return ExprNode::make(std::move(pattern), std::move(operands));
}

std::string_view keyword_for(Precision precision) {
  if (precision == Precision::exact) return "";
  return precision == Precision::tf32 ? ", precision='tf32'" : ", precision='split'";
}

// Program text that stands in its caller's.
Expr argument(std::string pattern, std::vector<Expr> operands = {}) {
  return ExprNode::in_place(ExprNode::Form::argument, std::move(pattern), std::move(operands));
}

Expr literal(bool value) { return argument(value ? "True" : "False"); }
Expr literal(OptionalAxis axis) { return argument(axis ? std::to_string(*axis) : "None"); }
Expr literal(DType dtype) { return argument(std::string(name_of(dtype))); }
Expr literal(const Dims& shape) { return argument(formatted("[{}]", joined(shape, ", "))); }

Expr tuple_of(std::vector<Expr> items) {
  std::string pattern = "[";
  for (std::size_t i = 0; i < items.size(); ++i) pattern += "$, ";
  return argument(pattern + "]", std::move(items));
}

Expr scan(std::string_view name, std::vector<Expr> operands, OptionalAxis axis, bool reverse,
          const OptionalLengths& lengths) {
  std::vector<Keyword> keywords = {{"axis", literal(axis)}, {"reverse", literal(reverse)}};
  if (lengths) keywords.emplace_back(ExprNode::argument_for(*lengths));
  return call_with_keywords(name, std::move(operands), keywords);
}

}  // namespace

Expr detail::function_call(std::string_view name, std::vector<Expr> operands) {
  std::string pattern = pattern_of_call(name, operands.size());
  return ExprNode::make(std::move(pattern), std::move(operands));
}

Expr detail::reduction(std::string_view name, const Expr& x, const Dims& axes, bool keepdims) {
  return ExprNode::make(
      formatted("{}($, ({}), keepdims={})", name, joined(axes, ", "), keepdims ? "True" : "False"), {x});
}

Expr cast(const Expr& x, DType dtype) {
  return ExprNode::make(formatted("cast($, {})", name_of(dtype)), {x});
}

Expr where(const Expr& condition, const Expr& x, const Expr& y) {
  return function_call("where", {condition, x, y});
}

Expr clip(const Expr& x, const OptionalExpr& min, const OptionalExpr& max) {
  return call_with_keywords("clip", {x}, {{"min", min}, {"max", max}});
}

Expr softmax(const Expr& x, std::int64_t axis) {
  return ExprNode::make(formatted("softmax($, {})", axis), {x});
}

Expr log_softmax(const Expr& x, std::int64_t axis) {
  return ExprNode::make(formatted("log_softmax($, {})", axis), {x});
}

Expr rms_norm(const Expr& x, const OptionalExpr& weight, const OptionalExpr& eps) {
  return call_with_keywords("rms_norm", {x}, {{"weight", weight}, {"eps", eps}});
}

Expr layer_norm(const Expr& x, const OptionalExpr& weight, const OptionalExpr& bias,
                const OptionalExpr& eps) {
  return call_with_keywords("layer_norm", {x}, {{"weight", weight}, {"bias", bias}, {"eps", eps}});
}

Expr clamped_swiglu(const Expr& x, const OptionalExpr& limit, const OptionalExpr& alpha,
                    const OptionalExpr& offset) {
  return call_with_keywords("clamped_swiglu", {x}, {{"limit", limit}, {"alpha", alpha}, {"offset", offset}});
}

Expr matmul(const Expr& a, const Expr& b, Precision precision) {
  return ExprNode::make(formatted("matmul($, ${})", keyword_for(precision)), {a, b});
}

Expr matmul(const Expr& a, const Expr& b, DType dtype) {
  return ExprNode::make(formatted("matmul($, $, dtype={})", name_of(dtype)), {a, b});
}

Expr call(std::string_view name, std::vector<Expr> operands) {
  check_user_name(name, "a function");
  std::string pattern = pattern_of_call(name, operands.size());
  return ExprNode::make(std::move(pattern), std::move(operands), true);
}

Expr take(const Expr& x, const Expr& index, std::int64_t axis) {
  checked_axis(axis, kMaxRank);
  std::string whole_axes;
  for (Int i = 0; i < (axis < 0 ? -1 - axis : axis); ++i) whole_axes += ":, ";
  return ExprNode::make(formatted(fmt::runtime(axis < 0 ? "$[..., $, {}]" : "$[{}$]"), whole_axes),
                        {x, index});
}

Expr pack_segments(const Expr& x, const Lengths& lengths, std::int64_t max_length, const OptionalExpr& pad,
                   bool exact) {
  std::vector<Expr> values = {max_length};
  if (pad) values.push_back(*pad);
  return call_on_segments("pack_segments", {x}, lengths,
                          formatted(", max_length=${}{}", pad ? ", pad=$" : "", exact ? ", exact=True" : ""),
                          values);
}

Expr unpack_segments(const Expr& p, const Lengths& lengths, std::int64_t rows) {
  return call_on_segments("unpack_segments", {p}, lengths, ", rows=$", {rows});
}

Expr segment_mask(const Lengths& lengths, std::int64_t max_length) {
  return call_on_segments("segment_mask", {}, lengths, ", max_length=$", {max_length});
}

Expr segment_repeat(const Expr& v, const Lengths& lengths, std::int64_t rows) {
  return call_on_segments("segment_repeat", {v}, lengths, ", rows=$", {rows});
}

Expr segment_sum(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_sum", {x}, lengths);
}
Expr segment_mean(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_mean", {x}, lengths);
}
Expr segment_max(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_max", {x}, lengths);
}

Expr segment_matmul(const Expr& x, const Expr& w, const Lengths& lengths, Precision precision) {
  return call_on_segments("segment_matmul", {x, w}, lengths, keyword_for(precision));
}

Expr bitcast(const Expr& x, DType dtype) { return function_call("bitcast", {x, literal(dtype)}); }

Expr unpack_bits(const Expr& q, std::int64_t bits) { return function_call("unpack_bits", {q, bits}); }

Expr pack_bits(const Expr& x, std::int64_t bits) { return function_call("pack_bits", {x, bits}); }

Expr concat(std::vector<Expr> tensors, std::int64_t axis) {
  return function_call("concat", {tuple_of(std::move(tensors)), axis});
}

Expr stack(std::vector<Expr> tensors, std::int64_t axis) {
  return function_call("stack", {tuple_of(std::move(tensors)), axis});
}

Expr roll(const Expr& x, std::int64_t shift, OptionalAxis axis) {
  return function_call("roll", {x, shift, literal(axis)});
}

Expr repeat(const Expr& x, std::int64_t count, OptionalAxis axis) {
  return function_call("repeat", {x, count, literal(axis)});
}

Expr swapaxes(const Expr& x, std::int64_t axis1, std::int64_t axis2) {
  return function_call("swapaxes", {x, axis1, axis2});
}

Expr full(const Dims& shape, const Expr& value, DType dtype) {
  return function_call("full", {literal(shape), value, literal(dtype)});
}

Expr take_along_axis(const Expr& x, const Expr& indices, std::int64_t axis) {
  return function_call("take_along_axis", {x, indices, axis});
}

Expr pad(const Expr& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths,
         const OptionalExpr& value) {
  std::vector<Expr> pairs;
  pairs.reserve(widths.size());
  for (const auto& [before, after] : widths) pairs.push_back(literal(Dims{before, after}));
  return call_with_keywords("pad", {x, tuple_of(std::move(pairs))}, {{"value", value}});
}

Expr cumsum(const Expr& x, OptionalAxis axis, bool reverse, const OptionalLengths& lengths) {
  return scan("cumsum", {x}, axis, reverse, lengths);
}

Expr cumprod(const Expr& x, OptionalAxis axis, bool reverse, const OptionalLengths& lengths) {
  return scan("cumprod", {x}, axis, reverse, lengths);
}

Expr cummax(const Expr& x, OptionalAxis axis, bool reverse, const OptionalLengths& lengths) {
  return scan("cummax", {x}, axis, reverse, lengths);
}

Expr cummin(const Expr& x, OptionalAxis axis, bool reverse, const OptionalLengths& lengths) {
  return scan("cummin", {x}, axis, reverse, lengths);
}

Expr logcumsumexp(const Expr& x, OptionalAxis axis, bool reverse, const OptionalLengths& lengths) {
  return scan("logcumsumexp", {x}, axis, reverse, lengths);
}

Expr linear_scan(const Expr& a, const Expr& b, std::int64_t axis, bool reverse,
                 const OptionalLengths& lengths) {
  return scan("linear_scan", {a, b}, axis, reverse, lengths);
}

Expr sort(const Expr& x, std::int64_t axis, bool descending) {
  return function_call("sort", {x, axis, literal(descending)});
}

Expr argsort(const Expr& x, std::int64_t axis, bool descending) {
  return function_call("argsort", {x, axis, literal(descending)});
}

std::pair<Expr, Expr> topk(const Expr& x, std::int64_t k, std::int64_t axis, bool largest) {
  const Expr both = argument("topk($, $, $, $)", {x, k, axis, literal(largest)});
  return {ExprNode::make("$[0]", {both}), ExprNode::make("$[1]", {both})};
}

Expr searchsorted(const Expr& a, const Expr& v, Side side) {
  return function_call("searchsorted", {a, v, argument(side == Side::left ? "'left'" : "'right'")});
}

Expr flatnonzero(const Expr& x, std::int64_t size, std::int64_t fill) {
  return function_call("flatnonzero", {x, size, fill});
}

Expr scatter_add(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis) {
  return function_call("scatter_add", {x, index, values, axis});
}

Expr scatter_max(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis) {
  return function_call("scatter_max", {x, index, values, axis});
}

Expr scatter_min(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis) {
  return function_call("scatter_min", {x, index, values, axis});
}

Expr bincount(const Expr& x, std::int64_t length, const OptionalExpr& weights) {
  return call_with_keywords("bincount", {x, length}, {{"weights", weights}});
}

Expr random_bits(const Expr& seed, const Dims& shape, const OptionalExpr& offset) {
  return call_with_keywords("random_bits", {seed, literal(shape)}, {{"offset", offset}});
}

Expr uniform(const Expr& seed, const Dims& shape, const OptionalExpr& offset) {
  return call_with_keywords("uniform", {seed, literal(shape)}, {{"offset", offset}});
}

Expr normal(const Expr& seed, const Dims& shape, const OptionalExpr& offset) {
  return call_with_keywords("normal", {seed, literal(shape)}, {{"offset", offset}});
}

Expr sample(const Expr& logits, const Expr& seed, const SampleOptions& options) {
  return call_with_keywords("sample", {logits, seed},
                            {{"offset", options.offset},
                             {"temperature", options.temperature},
                             {"top_k", options.top_k},
                             {"top_p", options.top_p}});
}

Expr attention(const Expr& q, const Expr& k, const Expr& v, const AttentionOptions& options) {
  const auto parameter = [](const char* name) {
    return ExprNode::in_place(ExprNode::Form::in_lambda, name, {});
  };
  std::vector<Keyword> keywords = {
      {"scale", options.scale}, {"sinks", options.sinks}, {"pages", options.pages}};
  if (options.causal) keywords.emplace_back("causal", literal(true));
  if (options.window) keywords.emplace_back("window", *options.window);
  const Expr b = parameter("b");
  const Expr h = parameter("h");
  const Expr i = parameter("i");
  const Expr j = parameter("j");
  if (options.score) {
    const Expr score = options.score(parameter("s"), b, h, i, j);
    keywords.emplace_back("score", argument("lambda s, b, h, i, j: $", {score}));
  }
  if (options.mask) {
    keywords.emplace_back("mask", argument("lambda b, h, i, j: $", {options.mask(b, h, i, j)}));
  }
  if (options.lengths) keywords.emplace_back(ExprNode::argument_for(*options.lengths));
  if (options.query_lengths) {
    const auto [keyword, bounds] = ExprNode::argument_for(*options.query_lengths);
    keywords.emplace_back(formatted("query_{}", keyword), bounds);
  }
  return call_with_keywords("attention", {q, k, v}, keywords);
}

Expr dequantize(const Expr& q, const Expr& scales, const OptionalExpr& zeros, std::int64_t bits) {
  return call_with_keywords("dequantize", {q, scales}, {{"zeros", zeros}, {"bits", Expr(bits)}});
}

Expr scaled_matmul(const Expr& a, const Expr& b, const Expr& a_scales, const Expr& b_scales) {
  return function_call("scaled_matmul", {a, b, a_scales, b_scales});
}

Expr segment_matmul(const Expr& x, const Expr& w, const Lengths& lengths, const Expr& x_scales,
                    const Expr& w_scales) {
  return call_on_segments("segment_matmul", {x, w}, lengths, ", x_scales=$, w_scales=$",
                          {x_scales, w_scales});
}

Expr dequantize_mx(const Expr& q, const Expr& s, std::int64_t axis) {
  return ExprNode::make(formatted("dequantize_mx($, $, {})", axis), {q, s});
}

}  // namespace kiln
