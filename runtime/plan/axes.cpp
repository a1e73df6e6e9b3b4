#include "runtime/plan/axes.hpp"

#include <cstdlib>
#include <limits>

#include "runtime/plan/parameters.hpp"

namespace kiln {
namespace {

constexpr int kWidestAccess = 16;

Int distinct_bytes(const View& view) {
  Int bytes = size_of(view.dtype);
  for (int i = 0; i < view.layout.rank(); ++i) {
    bytes *= view.layout.strides[i] == 0 ? 1 : view.layout.shape[i];
  }
  return bytes;
}

}  // namespace

Views gather(std::initializer_list<Formula*> formulas, const Views& others) {
  Views views;
  for (Formula* formula : formulas) {
    for (View& input : formula->inputs) views.push_back(&input);
  }
  views.insert(views.end(), others.begin(), others.end());
  return views;
}

void add_axis(const Views& views, int axis, Int extent) {
  for (View* view : views) {
    view->layout = insert_axis(view->layout, axis);
    view->layout.shape[axis] = extent;
  }
}

void remove_axes(const Views& views, int begin, int end) {
  for (View* view : views) {
    for (Dims* dims : {&view->layout.shape, &view->layout.strides}) {
      dims->erase(dims->begin() + begin, dims->begin() + end);
    }
  }
}

void reorder(const Views& views, const Dims& order) {
  for (View* view : views) view->layout = permute(view->layout, order);
}

void sort_by_stride(Dims& axes, const View& view) {
  std::ranges::stable_sort(axes, std::greater(), [&](Int axis) {
    const Int stride = view.layout.strides[axis];
    return stride == 0 ? std::numeric_limits<Int>::max() : std::abs(stride);
  });
}

int collapse(const Views& views, int begin, int end) {
  const Dims& shape = views.front()->layout.shape;
  for (int axis = end - 1; axis >= begin; --axis) {
    const auto steps_as_one = [&](const View* view) {
      return view->layout.strides[axis] == view->layout.strides[axis + 1] * view->layout.shape[axis + 1];
    };
    if (shape[axis] != 1) {
      if (axis + 1 == end || !std::ranges::all_of(views, steps_as_one)) continue;
      for (View* view : views) view->layout.shape[axis + 1] *= view->layout.shape[axis];
    }
    remove_axes(views, axis, axis + 1);
    --end;
  }
  if (end > begin) return end - begin;
  add_axis(views, begin, 1);
  return 1;
}

int run_alignment(const Program& program, const View& view, int axis) {
  const int base = view.buffer == kScratchBuffer ? kWidestAccess : program.buffers[view.buffer].align;
  int alignment = power_of_two_in(view.layout.offset * size_of(view.dtype), base);
  for (int i = 0; i < view.layout.rank(); ++i) {
    if (i == axis || view.layout.shape[i] <= 1) continue;
    alignment = power_of_two_in(view.layout.strides[i] * size_of(view.dtype), alignment);
  }
  return alignment;
}

int vector_width(const Program& program, const View& view, int axis) {
  return view.layout.strides[axis] == 1 ? run_alignment(program, view, axis) / size_of(view.dtype) : 1;
}

int full_width(const Views& views) {
  int widest = 1;
  for (const View* view : views) widest = std::max(widest, size_of(view->dtype));
  return kWidestAccess / widest;
}

int width_for_rows(Int row_length, int width) {
  return row_length < Int{16} * width ? power_of_two_in(row_length, width) : width;
}

Dims in_chunks(Dims shape, int width) {
  shape.back() = ceil_div(shape.back(), width);
  return shape;
}

const View* dominant(const std::vector<View>& views) {
  return views.empty() ? nullptr : &*std::ranges::max_element(views, {}, distinct_bytes);
}

bool fits_32_bits(const Views& views) {
  // The margin is for the threads of a last block, which count on past the end.
  constexpr Int kLimit = (Int{1} << 31) - (Int{1} << 24);
  return std::ranges::all_of(views, [](const View* view) {
    // The other axes of an empty view are still indexed: a sum over nothing writes zeros.
    Layout layout = view->layout;
    for (Int& extent : layout.shape) extent = std::max<Int>(extent, 1);
    const Extent extent = extent_of(layout);
    return element_count(layout.shape) < kLimit && extent.end - extent.begin < kLimit;
  });
}

int chunks_in_flight(const std::vector<View>& inputs, int width, int bytes) {
  // Each load takes a register however few bytes it brings.
  constexpr int kMostChunks = 8;
  int chunk_bytes = 0;
  for (const View& input : inputs) chunk_bytes += std::max(width * size_of(input.dtype), 4);
  return static_cast<int>(std::min<Int>(floor_power_of_two(bytes / std::max(chunk_bytes, 1)), kMostChunks));
}

}  // namespace kiln
