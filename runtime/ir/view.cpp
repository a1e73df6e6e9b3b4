#include "runtime/ir/view.hpp"

namespace kiln {

View looked_up(const View& table, int axis, const View& index, std::string text) {
  Layout layout = table.layout;
  const Dims& picks = index.layout.shape;
  layout.shape.insert(layout.shape.erase(layout.shape.begin() + axis), picks.begin(), picks.end());
  layout.strides.insert(layout.strides.erase(layout.strides.begin() + axis), picks.size(), 0);
  const View aligned = relaid(index, [&](Layout padded) {
    for (int i = axis + 1; i < table.layout.rank(); ++i) padded = insert_axis(padded, padded.rank());
    return broadcast_to(padded, layout.shape);
  });
  return {table.buffer,
          table.dtype,
          layout,
          Lookup{table.layout, table.layout.shape[axis], table.layout.strides[axis], std::move(text)},
          {aligned}};
}

// Guards nest through their indices: an index that reads 0 is out of range.
View guarded(const View& view, int axis, Int start, Int extent) {
  View whole = relaid(view, [&](Layout layout) {
    layout.offset -= start * layout.strides[axis];
    layout.shape[axis] = extent;
    return layout;
  });
  if (view.buffer == kPositions) return whole;
  View& innermost = whole.lookup ? whole.index.front() : whole;
  innermost.lookup = {.table = view.layout, .extent = view.layout.shape[axis], .stride = 0, .is_guard = true};
  innermost.index = {{kPositions, i64, {whole.layout.shape, Dims(whole.layout.shape.size()), 1 - start}}};
  innermost.index.front().layout.strides[axis] = 1;
  return whole;
}

View relaid(View view, const Relayout& change) {
  view.layout = change(view.layout);
  for (View& index : view.index) index = relaid(std::move(index), change);
  return view;
}

View broadcast_to(const View& view, const Dims& shape) {
  return relaid(view, [&](const Layout& layout) { return broadcast_to(layout, shape); });
}

View selected(const View& view, int axis, Int index) {
  return relaid(view, [&](const Layout& layout) { return select(layout, axis, index); });
}

View transposed(const View& view) {
  return relaid(view, [](Layout layout) {
    std::swap(layout.shape.end()[-2], layout.shape.back());
    std::swap(layout.strides.end()[-2], layout.strides.back());
    return layout;
  });
}

bool can_reshape(const View& view, const Dims& from, const Dims& to) {
  return std::ranges::all_of(with_indices({view}), [&](const View& part) {
    return reshape(broadcast_to(part.layout, from), to).has_value();
  });
}

View reshaped(const View& view, const Dims& from, const Dims& to) {
  return relaid(view, [&](const Layout& layout) { return reshape(broadcast_to(layout, from), to).value(); });
}

View without_repeats(const View& view, int kept_axes) {
  const Dims strides = apparent_layout(view).strides;
  return relaid(view, [&](Layout layout) {
    for (int axis = 0; axis < layout.rank() - kept_axes; ++axis) {
      if (strides[axis] == 0) layout.shape[axis] = std::min<Int>(layout.shape[axis], 1);
    }
    return layout;
  });
}

std::vector<View> with_indices(std::vector<View> views) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].lookup) views.push_back(View(views[i].index.front()));
  }
  return views;
}

Layout apparent_layout(const View& view) {
  Layout layout = view.layout;
  if (!view.lookup) return layout;
  const auto bounded = [](Int stride) { return std::min(std::abs(stride), Int{1} << 30); };
  const Dims steps = apparent_layout(view.index.front()).strides;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (steps[axis] == 0 || (view.lookup->is_guard && layout.strides[axis] != 0)) continue;
    // Magnitudes cannot cancel.
    layout.strides[axis] = std::abs(layout.strides[axis]) +
                           bounded(steps[axis]) * std::max<Int>(bounded(view.lookup->stride), 1);
  }
  return layout;
}

int fastest_axis(const View& view) {
  Dims axes = memory_order(apparent_layout(view));
  std::erase_if(axes, [&](Int axis) { return view.layout.shape[axis] <= 1; });
  return axes.empty() ? view.layout.rank() - 1 : static_cast<int>(axes.back());
}

Int distinct_bytes(const View& view) {
  const Layout layout = apparent_layout(view);
  Int bytes = view.buffer == kPositions ? 0 : size_of(view.dtype);
  for (int i = 0; i < layout.rank(); ++i) bytes *= layout.strides[i] == 0 ? 1 : layout.shape[i];
  return bytes;
}

}  // namespace kiln
