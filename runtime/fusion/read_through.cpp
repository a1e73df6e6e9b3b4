#include "runtime/fusion/read_through.hpp"

namespace kiln {

Layout Walk::through(const Layout& layout) const {
  Layout composed = {shape, {}, layout.offset};
  for (std::size_t i = 0; i < start.size(); ++i) composed.offset += start[i] * layout.strides[i];
  for (const auto& [axis, step] : moves) composed.strides.push_back(step * layout.strides[axis]);
  return composed;
}

std::optional<Walk> walk_of(const Layout& view, const Dims& shape) {
  const Dims pitches = contiguous_layout(shape).strides;
  Walk walk = {view.shape, Dims(shape.size()), {}};
  for (std::size_t i = 0; i < shape.size(); ++i) walk.start[i] = view.offset / pitches[i] % shape[i];
  Dims lowest = walk.start;
  Dims highest = walk.start;
  for (int i = 0; i < view.rank(); ++i) {
    const Int stride = view.shape[i] > 1 ? view.strides[i] : 0;
    int axis = 0;
    while (stride % pitches[axis] != 0) ++axis;
    const Int step = walk.moves.emplace_back(Walk::Move{axis, stride / pitches[axis]}).step;
    (step < 0 ? lowest : highest)[axis] += step * (view.shape[i] - 1);
    if (lowest[axis] < 0 || highest[axis] >= shape[axis]) return std::nullopt;
  }
  return walk;
}

NodePtr read_through(const NodePtr& value, const Dims& shape, const View& view) {
  const std::vector<View> loads = views_of(value);
  Dims merged = shape;
  for (auto axis = std::ssize(merged) - 1; axis > 0; --axis) {
    Dims fewer = merged;
    fewer[axis - 1] *= fewer[axis];
    fewer.erase(fewer.begin() + axis);
    if (std::ranges::all_of(loads, [&](const View& load) { return can_reshape(load, shape, fewer); })) {
      merged = fewer;
    }
  }
  if (merged.empty()) merged = {1};
  const std::optional<Walk> walk = walk_of(view.layout, merged);
  if (!walk) return nullptr;
  return replace_loads(value, [&](const View& load) {
    return load_node(
        relaid(reshaped(load, shape, merged), [&](const Layout& layout) { return walk->through(layout); }));
  });
}

std::optional<ShapedValue> read_through_split(ShapedValue reader, const Store& stored) {
  const View& target = stored.target;
  // Planners add an axis or two.
  constexpr std::size_t kHighestRank = kMaxRank - 2;
  // One split at a time, until no view has an axis that passes a pitch of the store.
  const auto splits = [&](const View& view) {
    if (view.buffer != target.buffer || reader.shape.size() >= kHighestRank) return false;
    const Layout layout = broadcast_to(view.layout, reader.shape);
    for (int axis = 0; axis < layout.rank(); ++axis) {
      for (const Int pitch : contiguous_layout(target.layout.shape).strides) {
        const Int stride = layout.strides[axis];
        const Int inner = stride > 0 && pitch % stride == 0 ? pitch / stride : 1;
        if (inner == 1 || inner >= layout.shape[axis] || layout.shape[axis] % inner != 0) continue;
        Dims shape = reader.shape;
        shape[axis] /= inner;
        shape.insert(shape.begin() + axis + 1, inner);
        reader = {
            replace_loads(reader.value,
                          [&](const View& load) { return load_node(reshaped(load, layout.shape, shape)); }),
            shape};
        return true;
      }
    }
    return false;
  };
  if (element_count(reader.shape) == 0) return std::nullopt;
  while (std::ranges::any_of(views_of(reader.value), splits)) {
  }
  const NodePtr value = convert_node(stored.value, target.dtype);
  reader.value = replace_loads(reader.value, [&](const View& view) {
    const NodePtr inlined = view.buffer == target.buffer && !view.lookup
                                ? read_through(value, target.layout.shape, broadcast_to(view, reader.shape))
                                : nullptr;
    return inlined ? inlined : load_node(view);
  });
  const bool is_gone =
      std::ranges::count(with_indices(views_of(reader.value)), target.buffer, &View::buffer) == 0;
  return is_gone ? std::optional(std::move(reader)) : std::nullopt;
}

}  // namespace kiln
