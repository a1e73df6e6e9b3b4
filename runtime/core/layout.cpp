#include "runtime/core/layout.hpp"

#include <cstdlib>
#include <limits>
#include <numeric>

#include "base/fail.hpp"

namespace kiln {
namespace {

// Leaves room to multiply by an element's size and to add a few such products.
constexpr Int kMaxElements = Int{1} << 56;

// The axes that may cause an overlap, as (|stride|, extent) by rising stride. One that steps over all the
// smaller ones together cannot.
std::vector<std::pair<Int, Int>> tangled_axes(const Layout& layout) {
  std::vector<std::pair<Int, Int>> axes;
  for (int i = 0; i < layout.rank(); ++i) {
    if (layout.shape[i] > 1) axes.emplace_back(std::abs(layout.strides[i]), layout.shape[i]);
  }
  std::ranges::sort(axes);
  Int reach = 0;
  std::size_t tangled = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].first <= reach) tangled = i + 1;
    reach += axes[i].first * (axes[i].second - 1);
  }
  axes.resize(tangled);
  return axes;
}

bool has_repeated_offset(const std::vector<std::pair<Int, Int>>& axes) {
  constexpr Int kMostEnumerated = Int{1} << 22;
  Dims offsets = {0};
  for (const auto& [stride, extent] : axes) {
    const Int count = std::ssize(offsets);
    if (extent > kMostEnumerated / count) return true;
    for (Int i = count; i < count * extent; ++i) offsets.push_back(offsets[i - count] + stride);
  }
  std::ranges::sort(offsets);
  return std::ranges::adjacent_find(offsets) != offsets.end();
}

}  // namespace

std::string to_string(const Dims& dims) { return formatted("[{}]", joined(dims, ",")); }
std::string to_string(DType dtype, const Dims& shape) {
  return std::string(name_of(dtype)) + to_string(shape);
}

Int element_count(const Dims& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::limit, "rank {} is beyond the limit of {}", shape.size(), kMaxRank);
  }
  Int nonzero = 1;
  bool empty = false;
  for (const Int extent : shape) {
    if (extent < 0) fail(ErrorCode::shape, "shape {} has a negative extent", to_string(shape));
    if (extent > kMaxElements / nonzero) {
      fail(ErrorCode::limit, "shape {} is beyond 2^56 elements", to_string(shape));
    }
    nonzero *= std::max<Int>(extent, 1);
    empty |= extent == 0;
  }
  return empty ? 0 : nonzero;
}

Layout contiguous_layout(const Dims& shape) {
  element_count(shape);
  Layout layout = {shape, Dims(shape.size())};
  Int stride = 1;
  for (int i = layout.rank() - 1; i >= 0; --i) {
    layout.strides[i] = stride;
    stride *= std::max<Int>(shape[i], 1);
  }
  return layout;
}

Layout checked_layout(const Dims& shape, const Dims& strides) {
  if (strides.empty()) return contiguous_layout(shape);
  element_count(shape);
  if (strides.size() != shape.size()) {
    fail(ErrorCode::shape, "strides {} do not match the rank of shape {}", to_string(strides),
         to_string(shape));
  }
  Int room = kMaxElements;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const Int most = shape[i] > 1 ? room / (shape[i] - 1) : kMaxElements;
    if (strides[i] > most || strides[i] < -most) {
      fail(ErrorCode::limit, "strides {} reach beyond 2^56 elements", to_string(strides));
    }
    if (shape[i] > 1) room -= std::abs(strides[i]) * (shape[i] - 1);
  }
  return {shape, strides};
}

bool is_contiguous(const Layout& layout) {
  Int stride = 1;
  for (int i = layout.rank() - 1; i >= 0; --i) {
    if (layout.shape[i] > 1 && layout.strides[i] != stride) return element_count(layout.shape) == 0;
    stride *= layout.shape[i];
  }
  return true;
}

Extent extent_of(const Layout& layout) {
  Extent extent = {layout.offset, layout.offset + 1};
  for (int i = 0; i < layout.rank(); ++i) {
    if (layout.shape[i] == 0) return {};
    (layout.strides[i] < 0 ? extent.begin : extent.end) += layout.strides[i] * (layout.shape[i] - 1);
  }
  return extent;
}

bool overlaps_itself(const Layout& layout) {
  return element_count(layout.shape) > 0 && has_repeated_offset(tangled_axes(layout));
}

bool has_nested_axes(const Layout& layout) { return tangled_axes(layout).empty(); }

Dims memory_order(const Layout& layout) {
  Dims axes(layout.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](Int axis) {
    return layout.strides[axis] == 0 ? std::numeric_limits<Int>::max() : std::abs(layout.strides[axis]);
  });
  return axes;
}

int checked_axis(Int axis, int rank) {
  if (axis < -rank || axis >= rank) fail(ErrorCode::shape, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims broadcast_shapes(const Dims& x, const Dims& y) {
  Dims shape = x.size() >= y.size() ? x : y;
  const Dims& shorter = x.size() >= y.size() ? y : x;
  auto extent = shape.end() - std::ssize(shorter);
  for (const Int other : shorter) {
    if (*extent != other && *extent != 1 && other != 1) {
      fail(ErrorCode::shape, "shapes {} and {} do not broadcast", to_string(x), to_string(y));
    }
    if (*extent == 1) *extent = other;
    ++extent;
  }
  element_count(shape);
  return shape;
}

Dims resolve_reshape(const Dims& from, Dims shape) {
  const std::string wanted = to_string(shape);
  const Int count = element_count(from);
  if (std::ranges::count(shape, -1) > 1) fail(ErrorCode::shape, "shape {} has more than one -1", wanted);
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) {
    *unknown = 1;
    const Int rest = element_count(shape);
    if (rest == 0) fail(ErrorCode::shape, "the -1 in shape {} could be any extent", wanted);
    *unknown = count / rest;
  }
  if (element_count(shape) != count) {
    fail(ErrorCode::shape, "cannot reshape {} to {}", to_string(from), wanted);
  }
  return shape;
}

Layout slice(Layout layout, Int axis, std::optional<Int> start, std::optional<Int> stop, Int step) {
  const int at = checked_axis(axis, layout.rank());
  if (step == 0) fail(ErrorCode::shape, "a slice's step cannot be 0");
  const Int extent = layout.shape[at];
  step = std::clamp(step, -extent - 1, extent + 1);
  const Int lowest = step > 0 ? 0 : -1;
  const Int highest = lowest + extent;
  const auto resolve = [&](std::optional<Int> bound, Int left_out) {
    return bound ? std::clamp(*bound < 0 ? *bound + extent : *bound, lowest, highest) : left_out;
  };
  const Int first = resolve(start, step > 0 ? lowest : highest);
  const Int last = resolve(stop, step > 0 ? highest : lowest);
  const Int count = ceil_div(std::max<Int>(step > 0 ? last - first : first - last, 0), std::abs(step));
  layout.shape[at] = count;
  if (count > 0) layout.offset += first * layout.strides[at];
  if (count > 1) layout.strides[at] *= step;
  return layout;
}

Layout select(Layout layout, Int axis, Int index) {
  const int at = checked_axis(axis, layout.rank());
  const Int extent = layout.shape[at];
  if (index < -extent || index >= extent) {
    fail(ErrorCode::shape, "index {} is out of range for an axis of extent {}", index, extent);
  }
  layout.offset += (index < 0 ? index + extent : index) * layout.strides[at];
  layout.shape.erase(layout.shape.begin() + at);
  layout.strides.erase(layout.strides.begin() + at);
  return layout;
}

Layout insert_axis(Layout layout, int axis) {
  layout.shape.insert(layout.shape.begin() + axis, 1);
  layout.strides.insert(layout.strides.begin() + axis, 0);
  return layout;
}

Layout permute(const Layout& layout, const Dims& axes) {
  Layout permuted = {{}, {}, layout.offset};
  std::vector<bool> seen(layout.shape.size());
  for (const Int axis : axes) {
    const int at = checked_axis(axis, layout.rank());
    seen[at] = true;
    permuted.shape.push_back(layout.shape[at]);
    permuted.strides.push_back(layout.strides[at]);
  }
  if (axes.size() != seen.size() || std::find(seen.begin(), seen.end(), false) != seen.end()) {
    fail(ErrorCode::shape, "{} is not a permutation of {} axes", to_string(axes), layout.rank());
  }
  return permuted;
}

Layout transpose(Layout layout) {
  std::ranges::reverse(layout.shape);
  std::ranges::reverse(layout.strides);
  return layout;
}

Layout broadcast_to(const Layout& layout, const Dims& shape) {
  element_count(shape);
  Layout broadcast = {shape, Dims(shape.size()), layout.offset};
  const int added = broadcast.rank() - layout.rank();
  for (int i = 0; i < layout.rank(); ++i) {
    if (added < 0 || (layout.shape[i] != shape[added + i] && layout.shape[i] != 1)) {
      fail(ErrorCode::shape, "cannot broadcast {} to {}", to_string(layout.shape), to_string(shape));
    }
    if (layout.shape[i] != 1) broadcast.strides[added + i] = layout.strides[i];
  }
  return broadcast;
}

std::optional<Layout> reshape(const Layout& layout, const Dims& shape) {
  Layout reshaped = contiguous_layout(shape);
  reshaped.offset = layout.offset;
  if (element_count(shape) == 0) return reshaped;

  // From the last axis, each new axis takes its extent out of a run of old axes that step as one.
  const Layout old = squeeze(layout);
  int next_old = old.rank() - 1;
  Int left_in_run = 1;
  Int stride = 1;
  for (int i = reshaped.rank() - 1; i >= 0; --i) {
    while (left_in_run % shape[i] != 0) {
      if (left_in_run == 1) stride = old.strides[next_old];
      if (old.strides[next_old] != stride * left_in_run) return std::nullopt;
      left_in_run *= old.shape[next_old--];
    }
    reshaped.strides[i] = shape[i] == 1 ? 0 : stride;
    stride *= shape[i];
    left_in_run /= shape[i];
  }
  return reshaped;
}

Layout squeeze(const Layout& layout) {
  Layout squeezed = {{}, {}, layout.offset};
  for (int i = 0; i < layout.rank(); ++i) {
    if (layout.shape[i] == 1) continue;
    squeezed.shape.push_back(layout.shape[i]);
    squeezed.strides.push_back(layout.strides[i]);
  }
  return squeezed;
}

}  // namespace kiln
