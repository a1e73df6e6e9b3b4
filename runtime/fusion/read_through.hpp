// Reads a temporary's producer in place of the temporary.
#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// How a view walks through a contiguous buffer, if each of its axes keeps to one of the buffer's.
struct Walk {
  struct Move {
    int axis;  ///< The buffer's.
    Int step;  ///< 0 for an axis that does not move.
  };

  Dims shape;
  Dims start;
  std::vector<Move> moves;

  /// The same walk through anything else that has the buffer's axes.
  Layout through(const Layout& layout) const;
};

/// `shape` is the buffer's, and has an axis at least.
std::optional<Walk> walk_of(const Layout& view, const Dims& shape);

/// The graph that is `value` as `view` reads it, where `value` fills a contiguous buffer of `shape`. Null if
/// an axis of the view runs on from one axis of the buffer into the next, and the graph's strides do not.
NodePtr read_through(const NodePtr& value, const Dims& shape, const View& view);

struct ShapedValue {
  NodePtr value;
  Dims shape;
};

/// `reader` with the value of `stored`, which fills a contiguous buffer, in place of all its loads from
/// there. An axis that runs on through several of the store's is split into those.
std::optional<ShapedValue> read_through_split(ShapedValue reader, const Store& stored);

}  // namespace kiln
