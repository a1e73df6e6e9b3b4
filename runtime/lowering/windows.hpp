// Indices whose position is known only at launch. What they pick lies in a window: a buffer that starts
// wherever the index puts it in another.
#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

/// The bounds of an index, or with `stop` of a slice, along one axis.
struct Position {
  HostScalar start;
  std::optional<HostScalar> stop;
  Int step;
  std::string text;
};

/// `x` at that position, which an index drops the axis for. Nothing if that is empty or out of range, or if
/// `x` is not made of what lies in memory.
std::optional<Array> indexed_at_launch(Program& program, const Array& x, int axis, const Position& position);

}  // namespace kiln
