#include "runtime/language/program.hpp"

namespace kiln {
namespace {

Extent bytes_of(const View& view) {
  const Extent elements = extent_of(view.lookup ? view.lookup->table : view.layout);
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
  Layout both = x.layout;
  if (x.lookup || y.lookup || size_of(x.dtype) != size_of(y.dtype) || both.shape != y.layout.shape ||
      both.strides != y.layout.strides) {
    return false;
  }
  both.shape.push_back(2);
  both.strides.push_back(y.layout.offset - both.offset);
  return has_nested_axes(both);
}

Roots roots_of(const Anchor& anchor) {
  Roots roots;
  if (const auto* reduction = std::get_if<Reduction>(&anchor)) roots = reduction->fold.operands;
  if (const auto* reduction = std::get_if<SegmentReduction>(&anchor)) roots = reduction->fold.operands;
  if (const auto* product = std::get_if<Product>(&anchor)) {
    roots = {load_node(product->a), load_node(product->b)};
  }
  if (const auto* pack = std::get_if<Pack>(&anchor)) roots = {pack->source, pack->padding};
  if (const auto* unpack = std::get_if<Unpack>(&anchor)) roots = {unpack->source};
  if (const Segments* segments = segments_of(anchor)) roots.push_back(load_node(segments->bounds));
  if (const auto* rows = std::get_if<RowProgram>(&anchor)) {
    for (const Fold& fold : rows->folds) {
      roots.insert(roots.end(), fold.operands.begin(), fold.operands.end());
    }
  }
  if (const auto* launch = std::get_if<UserLaunch>(&anchor)) {
    for (const UserLaunch::Argument& argument : launch->arguments) {
      if (const auto* view = std::get_if<View>(&argument.value)) roots.push_back(load_node(*view));
    }
  }
  return roots;
}

}  // namespace

const Segments* segments_of(const Anchor& anchor) {
  if (const auto* reduction = std::get_if<SegmentReduction>(&anchor)) return &reduction->segments;
  if (const auto* pack = std::get_if<Pack>(&anchor)) return &pack->segments;
  if (const auto* unpack = std::get_if<Unpack>(&anchor)) return &unpack->segments;
  const auto* product = std::get_if<Product>(&anchor);
  return product != nullptr && product->segments ? &*product->segments : nullptr;
}

int Program::base_of(int buffer) const {
  while (buffer >= 0 && buffers[buffer].window) buffer = buffers[buffer].window->buffer;
  return buffer;
}

std::set<int> Program::needed_values() const {
  std::set<int> needed = frozen;
  needed.insert(indexing.begin(), indexing.end());
  return needed;
}

bool Program::may_overlap(const View& x, const View& y) const {
  if (x.lookup && may_overlap(x.index.front(), y)) return true;
  if (start_together(*this, x.buffer, y.buffer))
    return bytes_of(x).intersects(bytes_of(y)) && !interleave(x, y);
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

Roots roots_of(const Step& step) {
  Roots roots = roots_of(step.anchor);
  for (const Store& store : step.stores) roots.push_back(store.value);
  return roots;
}

std::size_t count_targets(const std::vector<Store>& stores) {
  std::size_t count = 0;
  for (const Store& store : stores) count += with_indices({store.target}).size();
  return count;
}

bool fits_one_kernel(const Step& step, const Dims& shape) {
  return fits_one_kernel(roots_of(step), shape, count_targets(step.stores));
}

std::vector<View> views_of(const Anchor& anchor) { return with_indices(views_of(roots_of(anchor))); }

std::vector<View> views_of(const Step& step) {
  std::vector<View> views = views_of(roots_of(step));
  for (const Store& store : step.stores) {
    views.insert(views.end(), store.target.index.begin(), store.target.index.end());
  }
  return with_indices(std::move(views));
}

Dims shape_per_row(Dims shape, const std::vector<bool>& reduced) {
  for (std::size_t i = 0; i < reduced.size(); ++i) shape[i] = reduced[i] ? 1 : shape[i];
  return shape;
}

}  // namespace kiln
