#include "runtime/lowering/array.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

Array scalar_array(Node::Form form, const Scalar& number, std::optional<int> parameter) {
  const NodePtr node =
      make_node({.form = form, .type = number.dtype(), .number = number, .parameter = parameter});
  Array array = {.node = node, .dtype = number.dtype(), .is_scalar = true};
  if (kind_of(number.dtype()) > Kind::integer) return array;
  array.host = {.value = HostNumber::of(number.integer()),
                .has_extent = form == Node::Form::scalar && !parameter};
  if (parameter) array.host->arguments = {*parameter};
  return array;
}

}  // namespace

Array array_of(const View& view) { return {load_node(view), view.dtype, view.layout.shape}; }
Array constant(const Scalar& number) { return scalar_array(Node::Form::constant, number, {}); }

Array launch_scalar(const Scalar& number, std::optional<int> parameter) {
  return scalar_array(Node::Form::scalar, number, parameter);
}

double literal_of(const Array& x) {
  if (x.is_integer_scalar() && x.host->arguments.empty() && !x.host->has_extent) {
    return x.host->value.form == HostNumber::Form::unknown ? NAN : x.host->value.real();
  }
  const bool is_negated = x.node->calls("negative");
  const Node& node = is_negated ? *x.node->operands[0] : *x.node;
  if (!x.is_scalar || node.form != Node::Form::constant || node.type != f64) return NAN;
  return is_negated ? -node.number.number().real() : node.number.number().real();
}

NodePtr converted(const Array& x, DType type) {
  if (!x.host || !x.host->is_computed) return convert_node(x.node, type);
  const HostScalar& host = *x.host;
  if (kind_of(type) == Kind::integer && x.dtype != boolean) {
    if (!host.term && host.value.form == HostNumber::Form::fraction) {
      fail(ErrorCode::dtype, "a negative power gives {} where an integer is needed; make its base a real",
           host.value.real());
    }
    return convert_node(x.node, type);
  }
  // Only a literal may be compiled in. What depends on arguments is checked at launch.
  const bool is_literal = !host.term && !host.has_extent;
  const Node real = {.form = is_literal ? Node::Form::constant : Node::Form::scalar,
                     .type = f64,
                     .number = host.term ? 0.0 : host.value.checked_real("the arithmetic on integers"),
                     .term = host.term};
  return convert_node(make_node(real), type);
}

Array cast(const Array& x, DType dtype) { return {converted(x, dtype), dtype, x.shape}; }
Array as_tensor(const Array& x) { return x.is_scalar ? cast(x, default_dtype(kind_of(x.dtype))) : x; }

Array fitted(Program& program, const Array& x, const Dims& shape) {
  return fits_one_kernel(x.node, shape) ? x : copy_to_temporary(program, x);
}

Array kept_small(Program& program, const Array& x) {
  constexpr std::size_t kMostNodes = 128;
  constexpr std::size_t kMostViews = 4;
  const Nodes nodes = nodes_of(x.node);
  const std::size_t size =
      with_indices(views_of(x.node)).size() + (std::ranges::count_if(nodes, &Node::is_passed) / 8);
  if (nodes.size() <= kMostNodes && size <= kMostViews) return x;
  return {load_node(stored_view(program, x, x.node->type)), x.dtype, x.shape, x.is_scalar};
}

Array viewed(Program& program, const Array& x, const Relayout& view) {
  const Dims shape = view(contiguous_layout(x.shape)).shape;
  element_count(shape);
  const NodePtr node = replace_loads(fitted(program, x, shape).node, [&](const View& input) {
    return load_node(relaid(broadcast_to(input, x.shape), view));
  });
  return {node, x.dtype, shape, x.is_scalar, x.host};
}

Array reshaped(Program& program, const Array& x, const Dims& shape) {
  const auto can_be_viewed = [&](const View& view) { return can_reshape(view, x.shape, shape); };
  const Array source =
      std::ranges::all_of(views_of(x.node), can_be_viewed) ? x : copy_to_temporary(program, x);
  return viewed(program, source, [&](const Layout& layout) { return reshape(layout, shape).value(); });
}

Array flattened(Program& program, const Array& x) { return reshaped(program, x, {element_count(x.shape)}); }

Array broadcast(Program& program, const Array& x, const Dims& shape) {
  return viewed(program, x, [&](const Layout& layout) { return broadcast_to(layout, shape); });
}

Array sliced(Program& program, const Array& x, int axis, Int start, Int stop, Int step) {
  return viewed(program, x, [&](const Layout& layout) { return slice(layout, axis, start, stop, step); });
}

Array as_column(Program& program, const Array& vector, int rank) {
  Dims shape(rank, 1);
  shape.front() = vector.shape.front();
  return reshaped(program, vector, shape);
}

Array with_axis(Program& program, const Array& x, int axis, Int extent) {
  return viewed(program, x, [&](const Layout& layout) {
    Layout longer = insert_axis(layout, axis);
    longer.shape[axis] = extent;
    return longer;
  });
}

Array positions_along(const Dims& shape, int axis) {
  Layout layout = {Dims(shape.size(), 1), Dims(shape.size())};
  layout.shape[axis] = shape[axis];
  layout.strides[axis] = 1;
  return array_of({kPositions, i64, layout});
}

bool is_plain_load(const Node& node) {
  return node.form == Node::Form::load && node.view.buffer != kPositions && !node.view.lookup;
}

View add_temporary(Program& program, DType dtype, const Dims& shape) {
  program.buffers.push_back({Buffer::Role::temporary, {}, dtype, contiguous_layout(shape)});
  return {static_cast<int>(program.buffers.size()) - 1, dtype, program.buffers.back().layout};
}

Array copy_to_temporary(Program& program, const Array& x) {
  const View temporary = add_temporary(program, x.node->type, x.shape);
  program.steps.push_back({{}, {{x.node, temporary}}});
  Array copy = x;
  copy.node = load_node(temporary);
  return copy;
}

View stored_view(Program& program, const Array& x, DType dtype) {
  const Array rounded = cast(x, dtype);
  if (is_plain_load(*rounded.node)) return broadcast_to(rounded.node->view, x.shape);
  // A computed value is a new node once what it reads is written, but a tensor stays the same node.
  if (x.node->form == Node::Form::load) return copy_to_temporary(program, rounded).node->view;
  View& stored = program.stored[{x.node, dtype}];
  if (stored.layout.shape != x.shape || x.shape.empty()) {
    stored = copy_to_temporary(program, rounded).node->view;
  }
  return stored;
}

View unrounded_view(Program& program, const Array& x) {
  return stored_view(program, x, is_plain_load(*cast(x, x.dtype).node) ? x.dtype : compute_dtype(x.dtype));
}

void note_promotion(Program& program, const Array& x, const Array& y) {
  const auto& [narrow, wide] = size_of(x.dtype) < size_of(y.dtype) ? std::tie(x, y) : std::tie(y, x);
  const auto is_real_tensor = [](const Array& a) { return !a.is_scalar && kind_of(a.dtype) == Kind::real; };
  if (size_of(narrow.dtype) == size_of(wide.dtype) || !is_real_tensor(x) || !is_real_tensor(y) ||
      element_count(wide.shape) > element_count(narrow.shape)) {
    return;
  }
  const std::vector<View> of_narrow = views_of(narrow.node);
  const std::vector<View> of_wide = views_of(wide.node);
  if (of_narrow.empty() || of_wide.empty()) return;
  program.promotions.push_back({std::ranges::max(of_narrow, {}, distinct_bytes),
                                std::ranges::max(of_wide, {}, distinct_bytes), narrow.dtype, wide.dtype});
}

void check_writable(const View& target) {
  if (const Layout& whole = target.lookup ? target.lookup->table : target.layout; overlaps_itself(whole)) {
    fail(ErrorCode::argument, "cannot write to a tensor whose elements overlap (shape {}, strides {})",
         to_string(whole.shape), to_string(whole.strides));
  }
}

void check_ordered(const Array& x) {
  if (kind_of(x.dtype) == Kind::complex) fail(ErrorCode::dtype, "complex numbers have no order");
}

void check_storable(const Array& value, DType dtype) {
  if (value.dtype == i64 && (literal_of(value) == 0 || literal_of(value) == 1)) return;
  if (kind_of(value.dtype) > kind_of(dtype)) {
    fail(ErrorCode::dtype, "cannot store {0} in {1} without cast(..., {1})", name_of(value.dtype),
         name_of(dtype));
  }
}

void store(Program& program, View target, Array value) {
  check_storable(value, target.dtype);
  if (value.host && value.host->is_computed) value = cast(value, target.dtype);
  check_writable(target);
  for (View& index : target.index) {
    if (!program.may_overlap(index, target)) continue;
    const Array picks = array_of(without_repeats(index, 0));
    index = broadcast_to(copy_to_temporary(program, picks).node->view, target.layout.shape);
  }
  while (value.shape.size() > target.layout.shape.size() && value.shape[0] == 1) {
    value = viewed(program, value, [](const Layout& layout) { return select(layout, 0, 0); });
  }
  broadcast_to(contiguous_layout(value.shape), target.layout.shape);

  value = fitted(program, value, target.layout.shape);
  const auto is_hazard = [&](const View& input) { return program.is_hazard(input, target); };
  if (std::ranges::any_of(views_of(value.node), is_hazard)) {
    value = copy_to_temporary(program, cast(value, target.dtype));
  }
  program.steps.push_back({{}, {{value.node, target}}});
}

}  // namespace kiln
