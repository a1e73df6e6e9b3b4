// One instruction works on two halves. Where every value on the way is a half, that gives the bits of f32.
#pragma once

#include "runtime/ir/node.hpp"

namespace kiln {

/// A u32 that has the value twice, as a half.
NodePtr as_pair(const NodePtr& value);

/// Gives the pair for a node at which the work starts, and null for any other.
using PairOf = std::function<NodePtr(const NodePtr&)>;

/// `root`, which gives a half, as work on pairs. Null if that could change a bit.
NodePtr in_pairs(const NodePtr& root, const PairOf& start);

}  // namespace kiln
