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

}  // namespace kiln
