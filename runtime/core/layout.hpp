// Where a tensor's elements lie, and the views that change only that. Tensor and the language share these.
#pragma once

#include <optional>
#include <string>

#include "base/integers.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

constexpr int kMaxRank = 16;

/// Strides and the offset count elements.
struct Layout {
  Dims shape;
  Dims strides;
  Int offset = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Layout&) const = default;
};

/// A half-open range of offsets.
struct Extent {
  Int begin = 0;
  Int end = 0;

  bool intersects(const Extent& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// As "[2,3]".
std::string to_string(const Dims& dims);

/// As "f16[2,3]".
std::string to_string(DType dtype, const Dims& shape);

/// Throws unless the shape is valid and small enough that no arithmetic on its offsets overflows.
Int element_count(const Dims& shape);

Layout contiguous_layout(const Dims& shape);

/// Validates a caller's description. Empty strides stand for row-major order.
Layout checked_layout(const Dims& shape, const Dims& strides);

bool is_contiguous(const Layout& layout);

/// From the lowest element to just past the highest; empty if there are none.
Extent extent_of(const Layout& layout);

/// Whether two indices may name one element. Exact, except for very large interleaved layouts.
bool overlaps_itself(const Layout& layout);

/// Whether each axis steps over all the smaller ones together, which rules out an overlap.
bool has_nested_axes(const Layout& layout);

/// The axes, with the one along which `layout` moves least last. Those that broadcast come first.
Dims memory_order(const Layout& layout);

/// Resolves a negative axis.
int checked_axis(Int axis, int rank);

Dims broadcast_shapes(const Dims& x, const Dims& y);

/// Replaces an extent of -1, and checks that `shape` holds as many elements as `from`.
Dims resolve_reshape(const Dims& from, Dims shape);

Layout slice(Layout layout, Int axis, std::optional<Int> start, std::optional<Int> stop, Int step);
Layout select(Layout layout, Int axis, Int index);
Layout insert_axis(Layout layout, int axis);
Layout permute(const Layout& layout, const Dims& axes);
Layout transpose(Layout layout);
Layout broadcast_to(const Layout& layout, const Dims& shape);

/// Nothing, where the strides would need a copy. `shape` is already resolved.
std::optional<Layout> reshape(const Layout& layout, const Dims& shape);

/// Without the axes of extent 1.
Layout squeeze(const Layout& layout);

}  // namespace kiln
