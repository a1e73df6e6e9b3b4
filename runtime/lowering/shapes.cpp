// Functions that make, join and rearrange tensors. A few pieces stay formulas: each reads through a guard,
// which loads only where the piece lies, and a choice by position joins them.
#include "runtime/lowering/shapes.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/indexing.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

// Each piece takes registers for its loads, although a thread makes those of only one.
constexpr std::size_t kMostFusedPieces = 4;

// `piece` from `start` on, along an axis of `extent`. Elsewhere its value means nothing.
NodePtr placed(Program& program, Array piece, int axis, Int start, const Dims& shape) {
  const auto can_be_guarded = [](const View& view) {
    return !view.lookup || (view.lookup->is_guard && !view.index.front().lookup);
  };
  if (!std::ranges::all_of(views_of(piece.node), can_be_guarded)) piece = copy_to_temporary(program, piece);
  return replace_loads(piece.node, [&](const View& view) {
    return load_node(guarded(broadcast_to(view, piece.shape), axis, start, shape[axis]));
  });
}

Array stored_side_by_side(Program& program, const std::vector<Array>& pieces, int axis, const Array& whole,
                          DType type) {
  const View temporary = add_temporary(program, type, whole.shape);
  for (Int start = 0; const Array& piece : pieces) {
    const Layout part = slice(temporary.layout, axis, start, start + piece.shape[axis], 1);
    program.steps.push_back({{}, {{piece.node, {temporary.buffer, type, part}}}});
    start += piece.shape[axis];
  }
  return {load_node(temporary), whole.dtype, whole.shape};
}

Array joined(Program& program, const std::vector<Array>& pieces, int axis) {
  Array whole = pieces.front();
  DType type = whole.node->type;
  for (const Array& piece : std::span(pieces).subspan(1)) {
    Dims others = piece.shape;
    if (piece.rank() == whole.rank()) others[axis] = whole.shape[axis];
    if (others != whole.shape) {
      fail(ErrorCode::shape, "{} and {} differ beside axis {}", to_string(pieces.front().shape),
           to_string(piece.shape), axis);
    }
    whole.shape[axis] += piece.shape[axis];
    element_count(whole.shape);
    if (piece.dtype != whole.dtype) whole.dtype = promote(whole.dtype, piece.dtype);
    if (piece.node->type != type || piece.dtype != whole.dtype) type = compute_dtype(whole.dtype);
  }
  if (pieces.size() == 1) return whole;
  if (pieces.size() > kMostFusedPieces) return stored_side_by_side(program, pieces, axis, whole, type);

  whole.node = nullptr;
  for (Int start = 0; const Array& piece : pieces) {
    const NodePtr value = convert_node(placed(program, piece, axis, start, whole.shape), type);
    const Array is_earlier =
        apply(program, "less", {positions_along(whole.shape, axis), launch_scalar(start)});
    whole.node =
        whole.node ? call_node(*find_function("where"), type, {is_earlier.node, whole.node, value}) : value;
    start += piece.shape[axis];
  }
  return fits_one_kernel(whole.node, whole.shape) ? whole
                                                  : stored_side_by_side(program, pieces, axis, whole, type);
}

std::vector<Array> pieces_in(const Object& tuple) {
  if (tuple.form != Object::Form::tuple || tuple.items.empty()) {
    fail(ErrorCode::argument, "the tensors must be one tuple, as in (a, b), with one of them at least");
  }
  std::vector<Array> pieces(tuple.items.size());
  std::ranges::transform(tuple.items, pieces.begin(),
                         [](const Object& item) { return as_tensor(item.as_array()); });
  return pieces;
}

Array lower_concat(const Call& call) {
  std::vector<Array> pieces = pieces_in(call.arguments[0]);
  if (!call.says_none(1)) return joined(call.program, pieces, call.axis(1, pieces.front().rank(), 0));
  for (Array& piece : pieces) piece = flattened(call.program, piece);
  return joined(call.program, pieces, 0);
}

Array lower_stack(const Call& call) {
  std::vector<Array> pieces = pieces_in(call.arguments[0]);
  const Dims shape = pieces.front().shape;
  const int axis = call.axis(1, pieces.front().rank() + 1, 0);
  for (Array& piece : pieces) {
    if (piece.shape != shape) {
      fail(ErrorCode::shape, "{} and {} differ", to_string(shape), to_string(piece.shape));
    }
    piece = with_axis(call.program, piece, axis, 1);
  }
  return joined(call.program, pieces, axis);
}

Array lower_roll(const Call& call) {
  Array x = as_tensor(call.array(0));
  const Dims shifts = call.integers(1);
  const Dims axes = call.has(2) ? call.integers(2) : Dims{0};
  if (shifts.size() != 1 && shifts.size() != axes.size()) {
    fail(ErrorCode::shape, "there must be one shift, or one for each axis");
  }
  const Dims shape = x.shape;
  if (!call.has(2)) x = flattened(call.program, x);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = rolled(call.program, x, checked_axis(axes[i], x.rank()), shifts[i % shifts.size()]);
  }
  return reshaped(call.program, x, shape);
}

// A number, a pair, or a pair for each axis.
std::vector<Dims> widths_of(const Call& call, int rank) {
  const Object& given = call.arguments[1];
  const bool is_nested = given.form == Object::Form::tuple && !given.items.empty() &&
                         given.items.front().form == Object::Form::tuple;
  std::vector<Dims> pairs;
  for (const Object& pair : is_nested ? given.items : std::vector{given}) {
    pairs.push_back(pair.as_integers(call.program));
  }
  if (pairs.size() == 1) pairs.resize(rank, Dims(pairs.front()));
  const auto is_pair = [](const Dims& pair) { return pair.size() == 1 || pair.size() == 2; };
  if (std::ssize(pairs) != rank || !std::ranges::all_of(pairs, is_pair)) {
    fail(ErrorCode::shape, "widths must be a number, (before, after), or such a pair for each of the {} axes",
         rank);
  }
  return pairs;
}

Array filled(Program& program, const Array& value, DType dtype, const Dims& shape) {
  check_storable(value, dtype);
  return broadcast(program, cast(kept_small(program, value), dtype), shape);
}

Array lower_pad(const Call& call) {
  Array x = as_tensor(call.array(0));
  const Array value = call.array_or(2, 0);
  if (!value.shape.empty()) fail(ErrorCode::shape, "value must be a number or a tensor of rank 0");
  for (int axis = 0; const Dims& pair : widths_of(call, x.rank())) {
    if (std::ranges::min(pair) < 0) fail(ErrorCode::shape, "a width cannot be negative; slice the tensor");
    const auto border = [&](Int width) {
      Dims shape = x.shape;
      shape[axis] = width;
      return filled(call.program, value, x.dtype, shape);
    };
    if (std::ranges::max(pair) > 0) {
      x = joined(call.program, {border(pair.front()), x, border(pair.back())}, axis);
    }
    ++axis;
  }
  return x;
}

Array lower_repeat(const Call& call) {
  const auto [x, axis] = call.along_axis(2);
  const Int count = call.integer(1);
  if (count < 0) fail(ErrorCode::shape, "count is {}, and cannot be negative", count);
  const Array repeated = with_axis(call.program, x, axis + 1, count);
  Dims shape = x.shape;
  shape[axis] *= count;
  return reshaped(call.program, repeated, shape);
}

Array lower_swapaxes(const Call& call) {
  const Array& x = call.array(0);
  Dims order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[call.axis(1, x.rank(), 0)], order[call.axis(2, x.rank(), 0)]);
  return viewed(call.program, x, [&](const Layout& layout) { return permute(layout, order); });
}

Array lower_zeros(const Call& call) {
  return filled(call.program, constant(0), call.has(1) ? call.arguments[1].as_dtype() : f32,
                call.integers(0));
}

Array lower_full(const Call& call) {
  const Array& value = call.array(1);
  return filled(call.program, value, call.has(2) ? call.arguments[2].as_dtype() : as_tensor(value).dtype,
                call.integers(0));
}

Array lower_take_along_axis(const Call& call) {
  const auto [x, axis] = call.along_axis(2, -1);
  const Array index = as_index(call.program, call.arguments[1]);
  if (index.rank() != x.rank()) fail(ErrorCode::shape, "x and indices must have the same rank");
  Dims others = x.shape;
  others[axis] = 1;
  Dims shape = x.shape;
  const Dims picks = broadcast_shapes(others, index.shape);
  std::vector<Array> indices;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) shape[i] = picks[i];
    indices.push_back(i == axis ? index : positions_along(picks, i));
  }
  return gathered(call.program, broadcast(call.program, x, shape), 0, indices, call.text);
}

}  // namespace

Array rolled(Program& program, const Array& x, int axis, Int shift) {
  const Int extent = x.shape[axis];
  const Int cut = extent == 0 ? 0 : (extent - (shift % extent)) % extent;
  return joined(program, {sliced(program, x, axis, cut, extent), sliced(program, x, axis, 0, cut)}, axis);
}

Builtins shape_builtins() {
  return {{"concat", {"tensors", "axis"}, 1, lower_concat},
          {"stack", {"tensors", "axis"}, 1, lower_stack},
          {"roll", {"x", "shift", "axis"}, 2, lower_roll},
          {"pad", {"x", "widths", "value"}, 2, lower_pad},
          {"repeat", {"x", "count", "axis"}, 2, lower_repeat},
          {"swapaxes", {"x", "axis1", "axis2"}, 3, lower_swapaxes},
          {"zeros", {"shape", "dtype"}, 1, lower_zeros},
          {"full", {"shape", "value", "dtype"}, 2, lower_full},
          {"take_along_axis", {"x", "indices", "axis"}, 2, lower_take_along_axis}};
}

}  // namespace kiln
