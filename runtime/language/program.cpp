#include "runtime/language/program.hpp"

namespace kiln {
namespace {

Extent bytes_of(const View& view) {
  const Extent elements = extent_of(view.layout);
  return {elements.begin * size_of(view.dtype), elements.end * size_of(view.dtype)};
}

bool share_base(const Program& program, const View& x, const View& y) {
  return x.buffer == y.buffer || program.aliased.contains(std::minmax(x.buffer, y.buffer));
}

// Whether two views of one base take turns without meeting, as the left and right halves of a matrix do.
bool interleave(const View& x, const View& y) {
  Layout both = x.layout;
  if (size_of(x.dtype) != size_of(y.dtype) || both.shape != y.layout.shape ||
      both.strides != y.layout.strides) {
    return false;
  }
  both.shape.push_back(2);
  both.strides.push_back(y.layout.offset - both.offset);
  return has_nested_axes(both);
}

Roots roots_of(const Anchor& anchor) {
  if (const auto* reduction = std::get_if<Reduction>(&anchor)) return reduction->fold.operands;
  if (const auto* product = std::get_if<Product>(&anchor)) {
    return {load_node(product->a), load_node(product->b)};
  }
  if (const auto* pack = std::get_if<Pack>(&anchor)) {
    return {load_node(pack->lengths), pack->source, pack->padding};
  }
  Roots roots;
  if (const auto* rows = std::get_if<RowProgram>(&anchor)) {
    for (const Fold& fold : rows->folds) {
      roots.insert(roots.end(), fold.operands.begin(), fold.operands.end());
    }
  }
  return roots;
}

}  // namespace

bool Program::may_overlap(const View& x, const View& y) const {
  if (share_base(*this, x, y)) return bytes_of(x).intersects(bytes_of(y)) && !interleave(x, y);
  return overlapping.contains(std::minmax(x.buffer, y.buffer));
}

bool Program::are_same_elements(const View& x, const View& y, const Dims& shape) const {
  return share_base(*this, x, y) && size_of(x.dtype) == size_of(y.dtype) &&
         squeeze(broadcast_to(x.layout, shape)) == squeeze(broadcast_to(y.layout, shape));
}

bool Program::is_hazard(const View& input, const View& output) const {
  return may_overlap(input, output) && !are_same_elements(input, output, output.layout.shape);
}

Roots roots_of(const Step& step) {
  Roots roots = roots_of(step.anchor);
  for (const Store& store : step.stores) roots.push_back(store.value);
  return roots;
}

std::vector<View> views_of(const Anchor& anchor) { return views_of(roots_of(anchor)); }
std::vector<View> views_of(const Step& step) { return views_of(roots_of(step)); }

Dims shape_per_row(Dims shape, const std::vector<bool>& reduced) {
  for (std::size_t i = 0; i < reduced.size(); ++i) shape[i] = reduced[i] ? 1 : shape[i];
  return shape;
}

}  // namespace kiln
