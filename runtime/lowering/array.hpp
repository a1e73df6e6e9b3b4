// The value of an expression while a program is lowered, and the ways to turn one into steps.
#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

struct Array {
  NodePtr node;
  DType dtype;
  Dims shape = {};

  /// Made of literals and scalar arguments alone, so that it widens no tensor.
  bool is_scalar = false;

  std::optional<HostScalar> host = {};

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_integer_scalar() const { return host && dtype == i64 && shape.empty(); }
};

Array array_of(const View& view);
Array constant(const Scalar& number);

/// A number that is passed at launch: the argument `parameter`, or one derived from a shape.
Array launch_scalar(const Scalar& number, std::optional<int> parameter = {});

/// The value of a real or an integer that no argument and no extent goes into, and else NaN.
double literal_of(const Array& x);

/// Like convert_node, but arithmetic on integer scalars becomes the real or the bool that it is in Python.
NodePtr converted(const Array& x, DType type);

/// Rounds, wraps or saturates to `dtype`.
Array cast(const Array& x, DType dtype);

/// Gives a scalar the default dtype of its kind.
Array as_tensor(const Array& x);

/// `x`, computed into a temporary first if a kernel over `shape` could not hold it.
Array fitted(Program& program, const Array& x, const Dims& shape);

/// The same, unless it takes so little of a kernel that several such fit one.
Array kept_small(Program& program, const Array& x);

/// Applies a view to every tensor beneath `x`.
Array viewed(Program& program, const Array& x, const Relayout& view);

/// Goes through a temporary where the strides cannot express the new shape.
Array reshaped(Program& program, const Array& x, const Dims& shape);

Array flattened(Program& program, const Array& x);
Array broadcast(Program& program, const Array& x, const Dims& shape);
Array sliced(Program& program, const Array& x, int axis, Int start, Int stop, Int step = 1);

/// A vector along the first of `rank` axes, so that each element broadcasts over one row.
Array as_column(Program& program, const Array& vector, int rank);

/// With a new axis, along which it repeats.
Array with_axis(Program& program, const Array& x, int axis, Int extent);

/// Each element's index along one axis of `shape`.
Array positions_along(const Dims& shape, int axis);

/// Whether it reads memory, with no lookup.
bool is_plain_load(const Node& node);

/// A new contiguous temporary.
View add_temporary(Program& program, DType dtype, const Dims& shape);

/// Computes `x` into a new temporary, without rounding it.
Array copy_to_temporary(Program& program, const Array& x);

/// `x` as a plain view of `dtype`, which is computed first unless it already is one. Nothing may write to it.
View stored_view(Program& program, const Array& x, DType dtype);
inline View stored_view(Program& program, const Array& x) { return stored_view(program, x, x.dtype); }

/// The same in the dtype that `x` is stored in already, or else in that which it is computed in.
View unrounded_view(Program& program, const Array& x);

/// Adds `target[...] = value`, which reads all of its inputs before it writes.
void store(Program& program, View target, Array value);

/// Adds to the program's promotions, if one of the two promotes the other.
void note_promotion(Program& program, const Array& x, const Array& y);

/// Throws if two of its elements may be one.
void check_writable(const View& target);

/// Throws if it is complex.
void check_ordered(const Array& x);

/// Throws if `value` would lose its kind in `dtype`. A literal 0 or 1 suits every dtype, even bool.
void check_storable(const Array& value, DType dtype);

}  // namespace kiln
