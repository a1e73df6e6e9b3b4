#include "runtime/ir/range.hpp"

#include <cmath>

#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

std::optional<Range> range_from_operands(const Node& node, const Ranges& known) {
  if (node.form == Node::Form::constant && kind_of(node.type) <= Kind::real) {
    const double value = node.number.number().real();
    if (std::trunc(value) != value || std::abs(value) > 0x1p31) return std::nullopt;
    return Range{static_cast<Int>(value), static_cast<Int>(value)};
  }
  if (node.form != Node::Form::call && node.form != Node::Form::convert) return std::nullopt;
  const auto x = known.find(node.operands[node.calls("where") ? 1 : 0].get());
  const auto y = known.find(node.operands.back().get());
  // A real that is divided by 0 is no integer.
  const bool may_be_nan =
      kind_of(node.type) >= Kind::real && (node.calls("floor_divide") || node.calls("remainder"));
  if (x == known.end() || y == known.end() || may_be_nan) return std::nullopt;
  return node.form == Node::Form::convert ? x->second : range_of_call(node, x->second, y->second);
}

}  // namespace

Range exact_range(DType dtype) {
  if (kind_of(dtype) == Kind::truth) return {0, 1};
  if (kind_of(dtype) == Kind::integer) {
    const Int half = Int{1} << (8 * std::min(size_of(dtype), 4) - 1);
    return is_unsigned(dtype) ? Range{0, std::min((2 * half) - 1, kOf32Bits.high)} : Range{-half, half - 1};
  }
  const Int most = Int{1} << (is_fp8(dtype) ? 3 : dtype == bf16 ? 8 : dtype == f16 ? 11 : 24);
  return {-most, most};
}

std::optional<Range> range_of_call(const Node& node, Range x, Range y) {
  if (node.calls("add")) return Range{x.low + y.low, x.high + y.high};
  if (node.calls("subtract")) return Range{x.low - y.high, x.high - y.low};
  if (node.calls("multiply") || node.calls("square")) {
    return Range{-x.magnitude() * y.magnitude(), x.magnitude() * y.magnitude()};
  }
  if (node.calls("floor_divide")) {
    return y.low > 0 ? Range{std::min<Int>(x.low, 0), std::max<Int>(x.high, 0)}
                     : Range{-x.magnitude(), x.magnitude()};
  }
  if (node.calls("remainder")) return Range{-y.magnitude(), y.magnitude()};
  if (node.calls("negative") || node.calls("abs")) return Range{-x.magnitude(), x.magnitude()};
  if (node.calls("minimum") || node.calls("maximum") || node.calls("where")) {
    return Range{std::min(x.low, y.low), std::max(x.high, y.high)};
  }
  if (node.calls("unpack_bits")) return Range{0, y.high};
  if (node.calls("bitwise_and") && std::max(x.low, y.low) >= 0) {
    return Range{0, std::min(x.low >= 0 ? x.high : y.high, y.low >= 0 ? y.high : x.high)};
  }
  if (node.calls("bitwise_right_shift") && std::min(x.low, y.low) >= 0) {
    return Range{0, x.high >> std::min<Int>(y.low, 32)};
  }
  return std::nullopt;
}

Ranges ranges_in(const NodePtr& root) {
  Ranges ranges;
  for (const Node* node : nodes_of(root)) {
    const std::optional<Range> range = range_from_operands(*node, ranges);
    if (range && range->lies_in(exact_range(node->type))) {
      ranges.emplace(node, *range);
    } else if (kind_of(node->type) <= Kind::integer && size_of(node->type) < 4) {
      ranges.emplace(node, exact_range(node->type));
    }
  }
  return ranges;
}

}  // namespace kiln
