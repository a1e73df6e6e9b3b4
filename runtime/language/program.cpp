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

std::vector<View> joined(std::vector<View> first, const std::vector<View>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

bool Program::may_overlap(const View& x, const View& y) const {
  if (share_base(*this, x, y)) return bytes_of(x).intersects(bytes_of(y));
  return overlapping.contains(std::minmax(x.buffer, y.buffer));
}

bool Program::is_hazard(const View& input, const View& output) const {
  if (!may_overlap(input, output)) return false;
  const bool same_elements =
      share_base(*this, input, output) && size_of(input.dtype) == size_of(output.dtype) &&
      squeeze(broadcast_to(input.layout, output.layout.shape)) == squeeze(output.layout);
  return !same_elements;
}

std::vector<View> views_of(const Anchor& anchor) {
  if (const auto* reduction = std::get_if<Reduction>(&anchor)) return views_of(reduction->source);
  if (const auto* product = std::get_if<Product>(&anchor)) return {product->a, product->b};
  if (const auto* pack = std::get_if<Pack>(&anchor)) {
    return joined(joined({pack->lengths}, views_of(pack->source)), views_of(pack->padding));
  }
  return {};
}

std::vector<View> views_of(const Step& step) { return joined(views_of(step.anchor), views_of(step.formula)); }

}  // namespace kiln
