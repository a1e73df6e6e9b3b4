// What is known, before any data is, of the integers in a graph.
#pragma once

#include <limits>
#include <unordered_map>

#include "runtime/ir/node.hpp"

namespace kiln {

/// Both ends are included.
struct Range {
  Int low, high;

  Int magnitude() const { return std::max(-low, high); }
  bool lies_in(Range other) const { return low >= other.low && high <= other.high; }
};

constexpr Range kOf32Bits = {std::numeric_limits<int>::min(), std::numeric_limits<int>::max()};

/// The integers of 32 bits that `dtype` holds with no gap.
Range exact_range(DType dtype);

/// Of a function whose first and last integer operands lie in `x` and `y`, if it does not wrap.
std::optional<Range> range_of_call(const Node& node, Range x, Range y);

using Ranges = std::unordered_map<const Node*, Range>;

/// Of the nodes, reals among them, whose values are certain to be integers of 32 bits.
Ranges ranges_in(const NodePtr& root);

}  // namespace kiln
