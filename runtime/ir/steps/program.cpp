#include "runtime/ir/steps/program.hpp"

namespace kiln {
namespace {

// All the elements that it may name.
const Layout& elements_of(const View& view) { return view.lookup ? view.lookup->table : view.layout; }

Extent bytes_of(const View& view) {
  const Extent elements = extent_of(elements_of(view));
  return {elements.begin * size_of(view.dtype), elements.end * size_of(view.dtype)};
}

bool start_together(const Program& program, int x, int y) {
  return x == y || program.aliased.contains(std::minmax(x, y));
}

// In its base buffer, wherever its windows may start.
Extent reach_of(const Program& program, const View& view) {
  Extent bytes = bytes_of(view);
  for (int buffer = view.buffer; buffer != program.base_of(buffer) && bytes.begin < bytes.end;) {
    const Window& window = program.buffers[buffer].window.value();
    const LaunchIndex& index = program.indices[window.index];
    const Int last_start = index.extent - 1 - ((index.planned.count - 1) * index.step);
    (window.stride_bytes < 0 ? bytes.begin : bytes.end) += last_start * window.stride_bytes;
    buffer = window.buffer;
  }
  return bytes;
}

// Whether two views of one base take turns without meeting, as the left and right halves of a matrix do.
bool interleave(const View& x, const View& y) {
  Layout both = elements_of(x);
  const Layout& other = elements_of(y);
  if (size_of(x.dtype) != size_of(y.dtype) || both.shape != other.shape || both.strides != other.strides) {
    return false;
  }
  both.shape.push_back(2);
  both.strides.push_back(other.offset - both.offset);
  return has_nested_axes(both);
}

}  // namespace

int Program::base_of(int buffer) const {
  while (buffer >= 0 && buffers[buffer].window) buffer = buffers[buffer].window->buffer;
  return buffer;
}

bool Program::is_constant(const View& view) const {
  return std::ranges::all_of(with_indices({view}), [&](const View& part) {
    return part.buffer == kPositions || (part.buffer >= 0 && buffers[base_of(part.buffer)].is_constant);
  });
}

std::set<int> Program::needed_values() const {
  std::set<int> needed = frozen;
  needed.insert(indexing.begin(), indexing.end());
  return needed;
}

bool Program::may_overlap(const View& x, const View& y) const {
  if (x.lookup && may_overlap(x.index.front(), y)) return true;
  if (start_together(*this, x.buffer, y.buffer)) {
    return bytes_of(x).intersects(bytes_of(y)) && !interleave(x, y);
  }
  const int x_base = base_of(x.buffer);
  const int y_base = base_of(y.buffer);
  if (start_together(*this, x_base, y_base)) return reach_of(*this, x).intersects(reach_of(*this, y));
  return overlapping.contains(std::minmax(x_base, y_base));
}

bool Program::are_same_elements(const View& x, const View& y, const Dims& shape) const {
  return start_together(*this, x.buffer, y.buffer) && !x.lookup && !y.lookup &&
         size_of(x.dtype) == size_of(y.dtype) &&
         squeeze(broadcast_to(x.layout, shape)) == squeeze(broadcast_to(y.layout, shape));
}

bool Program::touches(const Step& step, const View& target) const {
  const auto is_hit = [&](const View& view) { return may_overlap(view, target); };
  return std::ranges::any_of(views_of(step), is_hit) ||
         std::ranges::any_of(step.stores, is_hit, &Store::target);
}

bool Program::is_hazard(const View& input, const View& output) const {
  return may_overlap(input, output) && !are_same_elements(input, output, output.layout.shape);
}

}  // namespace kiln
