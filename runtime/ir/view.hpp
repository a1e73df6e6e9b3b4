// Which elements of a buffer a kernel reads or writes.
#pragma once

#include <functional>

#include "runtime/core/layout.hpp"

namespace kiln {

/// What an index tensor picks from.
struct Lookup {
  Layout table;  ///< All the elements that it can reach.
  Int extent;
  Int stride;
  std::string text = {};  ///< For fault reports. Without it, an index that is out of range is no fault.

  /// The index is a position, and moves nothing. The view reads 0 unless that is from 1 to `extent`.
  bool is_guard = false;

  bool operator==(const Lookup&) const = default;
};

/// Elements of one of the program's buffers.
struct View {
  int buffer = 0;
  DType dtype = f32;
  Layout layout;

  /// With a lookup, `layout` is that of index 0, and each element lies its own index's strides further on.
  std::optional<Lookup> lookup = {};
  std::vector<View> index = {};  ///< One if there is a lookup. It has this view's shape.

  bool operator==(const View&) const = default;
};

/// The elements of a view that has this buffer lie nowhere: each one's value is its offset.
constexpr int kPositions = -2;

/// An axis up to this long may be unrolled inside one thread.
constexpr Int kLongestShortAxis = 8;

/// The axes of `index` take the place of the table's `axis`.
View looked_up(const View& table, int axis, const View& index, std::string text);

/// `view` as the piece from `start` on of an axis of `extent`. It may have one guard already, and no other
/// lookup.
View guarded(const View& view, int axis, Int start, Int extent);

using Relayout = std::function<Layout(const Layout&)>;

/// Changes the layouts of a view and its index in step.
View relaid(View view, const Relayout& change);

View broadcast_to(const View& view, const Dims& shape);
View selected(const View& view, int axis, Int index);

/// With its last two axes exchanged.
View transposed(const View& view);

/// Whether the strides of a view that broadcasts to `from` can express `to`.
bool can_reshape(const View& view, const Dims& from, const Dims& to);
View reshaped(const View& view, const Dims& from, const Dims& to);

/// With an extent of 1 wherever it broadcasts, but for the last axes.
View without_repeats(const View& view, int kept_axes);

/// Followed by the indices that they read.
std::vector<View> with_indices(std::vector<View> views);

/// Where the elements would lie if the indices counted up. It guides choices, and names no address. A stride
/// is 0 only along an axis that repeats one element.
Layout apparent_layout(const View& view);

/// The axis, of those that have an extent, along which `view` moves least.
int fastest_axis(const View& view);

/// What a view would take up if it were contiguous and did not broadcast.
Int distinct_bytes(const View& view);

}  // namespace kiln
