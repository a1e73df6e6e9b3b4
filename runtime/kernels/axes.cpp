#include "runtime/kernels/axes.hpp"

#include <numeric>

namespace kiln {
namespace {

int base_alignment(const Program& program, const View& view) {
  return view.buffer < 0 ? kWidestAccess : program.buffers[view.buffer].align;
}

// Short of `full` there is only the single element, and for bytes the 4 that fill a register.
int width_class(int width, int full, DType dtype) {
  if (width >= full) return full;
  return size_of(dtype) == 1 && width >= 4 ? 4 : 1;
}

// The widest chunks of `view` that are aligned wherever those of `leader` are.
int width_in_phase(const Program& program, const View& view, const View& leader, int width) {
  if (view.buffer != leader.buffer) {
    width = std::min({width, base_alignment(program, view) / size_of(view.dtype),
                      base_alignment(program, leader) / size_of(leader.dtype)});
  }
  if (view.lookup) width = power_of_two_in(view.lookup->stride, width);
  width = power_of_two_in(view.layout.offset - leader.layout.offset, width);
  for (int i = 0; i + 1 < view.layout.rank(); ++i) {
    if (view.layout.shape[i] > 1) {
      width = power_of_two_in(view.layout.strides[i] - leader.layout.strides[i], width);
    }
  }
  return width;
}

bool fills_chunks(const View& view) {
  return view.buffer != kPositions && apparent_layout(view).strides.back() != 0;
}

}  // namespace

Int product_of(const Dims& extents) {
  return std::accumulate(extents.begin(), extents.end(), Int{1}, std::multiplies());
}

Views views_in(std::initializer_list<Formula*> formulas, const Views& others) {
  Views views;
  for (Formula* formula : formulas) {
    for (View& input : formula->inputs) views.push_back(&input);
    for (View& output : formula->outputs) views.push_back(&output);
  }
  views.insert(views.end(), others.begin(), others.end());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i]->lookup) views.push_back(views[i]->index.data());
  }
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

void rotate_axes(const Views& views, int count) {
  for (View* view : views) {
    for (Dims* dims : {&view->layout.shape, &view->layout.strides}) {
      std::ranges::rotate(*dims, dims->begin() + count);
    }
  }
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

int pad_axes(const Views& views, int begin, int count, int wanted) {
  for (; count < wanted; ++count) add_axis(views, begin, 1);
  return count;
}

int run_alignment(const Program& program, const View& view, int axis) {
  int alignment = power_of_two_in(view.layout.offset * size_of(view.dtype), base_alignment(program, view));
  if (view.lookup) alignment = power_of_two_in(view.lookup->stride * size_of(view.dtype), alignment);
  for (int i = 0; i < view.layout.rank(); ++i) {
    if (i == axis || view.layout.shape[i] <= 1) continue;
    alignment = power_of_two_in(view.layout.strides[i] * size_of(view.dtype), alignment);
  }
  return alignment;
}

int vector_width(const Program& program, const View& view, Chunking chunking) {
  if (view.layout.strides.back() != 1) return 1;
  const int full = std::min(chunking.width, kWidestAccess / size_of(view.dtype));
  const int width = chunking.leader != nullptr
                        ? width_in_phase(program, view, *chunking.leader, full)
                        : run_alignment(program, view, view.layout.rank() - 1) / size_of(view.dtype);
  return width_class(width, full, view.dtype);
}

int whole_width(const Program& program, const View& view, int most) {
  const Int length = view.layout.shape.back();
  // A short row may be one chunk.
  if (length < most && std::has_single_bit(static_cast<std::uint64_t>(length))) {
    most = static_cast<int>(length);
  }
  return std::min(vector_width(program, view, {most}),
                  width_class(power_of_two_in(length, most), most, view.dtype));
}

bool counts_from_multiples(const Program& program, const Layout& positions, Chunking chunking, int multiple) {
  const int last = positions.rank() - 1;
  const View* leader = chunking.leader;
  return positions.strides[last] == 1 && chunking.width % multiple == 0 &&
         run_alignment(program, {kPositions, u8, positions}, last) >= multiple &&
         (leader == nullptr || run_alignment(program, *leader, last) >= multiple * size_of(leader->dtype));
}

bool has_guards_between_chunks(const Program& program, const View& view, Chunking chunking) {
  if (!view.lookup) return true;
  Layout from_zero = view.index.front().layout;
  from_zero.offset -= 1;
  const bool is_between =
      from_zero.strides.back() == 0 || (view.lookup->extent % chunking.width == 0 &&
                                        counts_from_multiples(program, from_zero, chunking, chunking.width));
  return is_between && has_guards_between_chunks(program, view.index.front(), chunking);
}

int full_width(const std::vector<View>& views) {
  int widest = 1;
  for (const View& view : with_indices(views)) {
    if (fills_chunks(view)) widest = std::max(widest, size_of(view.dtype));
  }
  return kWidestAccess / widest;
}

int full_width(const Formula& formula) {
  return std::min(full_width(formula.held_inputs()), full_width(formula.outputs));
}

Dims in_chunks(Dims shape, int width) {
  shape.back() = ceil_div(shape.back(), width);
  return shape;
}

bool fits_32_bits(const Views& views) {
  // The margin is for the threads of a last block, which count on past the end.
  constexpr Int kLimit = (Int{1} << 31) - (Int{1} << 24);
  return std::ranges::all_of(views, [](const View* view) {
    // The other axes of an empty view are still indexed: a sum over nothing writes zeros.
    Layout layout = view->layout;
    for (Int& extent : layout.shape) extent = std::max<Int>(extent, 1);
    const Extent extent = extent_of(layout);
    return product_of(layout.shape) < kLimit && extent.end - extent.begin < kLimit;
  });
}

int chunk_bytes_of(const std::vector<View>& inputs, int width) {
  int bytes = 0;
  for (const View& input : inputs) {
    if (fills_chunks(input)) bytes += std::max(width * size_of(input.dtype), 4);
  }
  return std::max(bytes, 4);
}

int chunks_in_flight(const std::vector<View>& inputs, int width, int bytes) {
  const int most_chunks = width > 1 ? 8 : 16;
  return static_cast<int>(
      std::min<Int>(floor_power_of_two(bytes / chunk_bytes_of(inputs, width)), most_chunks));
}

}  // namespace kiln
