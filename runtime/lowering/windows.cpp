#include "runtime/lowering/windows.hpp"

#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

int add_index(Program& program, LaunchIndex index) {
  const auto bounds = [](const LaunchIndex& i) { return std::tie(i.start, i.stop, i.step, i.extent); };
  const auto found = std::ranges::find(program.indices, bounds(index), bounds);
  if (found != program.indices.end()) return static_cast<int>(found - program.indices.begin());
  program.indices.push_back(std::move(index));
  return static_cast<int>(program.indices.size()) - 1;
}

// Views through the same index share a window, so that their overlaps can be worked out exactly.
int window_into(Program& program, const Window& window) {
  for (const int known : program.buffers[window.buffer].windows) {
    if (program.buffers[known].window == window) return known;
  }
  const Buffer& outer = program.buffers[window.buffer];
  LaunchIndex& index = program.indices[window.index];
  int align = power_of_two_in(window.stride_bytes, outer.align);
  // To take a long slice for misaligned wherever it starts would cost much of its speed.
  if (index.planned.count > 1) {
    index.phases = std::max(index.phases, outer.align / align);
    align = power_of_two_in(index.planned.first * window.stride_bytes, outer.align);
  }
  const auto number = static_cast<int>(program.buffers.size());
  program.buffers.push_back({Buffer::Role::window, {}, outer.dtype, outer.layout, align, false, 0, window});
  program.buffers[window.buffer].windows.push_back(number);
  return number;
}

View moved(Program& program, View view, int axis, int index) {
  if (const Int stride = view.layout.strides[axis]; stride != 0) {
    view.buffer = window_into(program, {view.buffer, index, stride * size_of(view.dtype)});
  }
  for (View& picks : view.index) picks = moved(program, std::move(picks), axis, index);
  return view;
}

}  // namespace

std::optional<Array> indexed_at_launch(Program& program, const Array& x, int axis, const Position& position) {
  const auto counts_along_axis = [&](const View& view) {
    return view.buffer == kPositions && broadcast_to(view.layout, x.shape).strides[axis] != 0;
  };
  LaunchIndex index = {
      .start = program.arithmetic.term_of(position.start),
      .stop = position.stop ? std::optional(program.arithmetic.term_of(*position.stop)) : std::nullopt,
      .step = std::min(position.step, x.shape[axis] + 1),
      .extent = x.shape[axis],
      .text = position.text};
  index.planned = index.pick(position.start.value, position.stop.value_or(position.start).value);
  if (index.planned.count == 0 || std::ranges::any_of(with_indices(views_of(x.node)), counts_along_axis)) {
    return std::nullopt;
  }

  const Relayout from_zero = [&](const Layout& layout) {
    return index.stop ? slice(layout, axis, 0, ((index.planned.count - 1) * index.step) + 1, index.step)
                      : select(layout, axis, 0);
  };
  const int number = add_index(program, index);
  for (const HostScalar& bound : {position.start, position.stop.value_or(position.start)}) {
    program.indexing.insert(bound.arguments.begin(), bound.arguments.end());
  }
  Array picked = x;
  picked.shape = from_zero(contiguous_layout(x.shape)).shape;
  picked.node = replace_loads(x.node, [&](const View& view) {
    return load_node(relaid(moved(program, broadcast_to(view, x.shape), axis, number), from_zero));
  });
  return picked;
}

}  // namespace kiln
