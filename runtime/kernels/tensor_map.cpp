#include "runtime/kernels/tensor_map.hpp"

#include <numeric>

#include "runtime/kernels/axes.hpp"

namespace kiln {
namespace {

// Where an extent is 1, the stride can be anything, and TMA wants a multiple of 16 bytes.
Int stride_of(const View& view, int axis) {
  return view.layout.shape[axis] > 1 ? view.layout.strides[axis] : 0;
}

// Planes may overlap. That lets one stride serve any number of leading axes, which may broadcast.
Int plane_stride(const View& view) {
  Int stride = 0;
  for (int axis = 0; axis < view.layout.rank() - 2; ++axis) stride = std::gcd(stride, stride_of(view, axis));
  return stride;
}

}  // namespace

bool fits_tensor_map(const Program& program, const View& view) {
  // Coordinates are 32 bits wide, and count on past the edge of a ragged tile.
  constexpr Int kMostExtent = (Int{1} << 31) - 1024;
  constexpr Int kMostStrideBytes = Int{1} << 39;
  const Dims& shape = view.layout.shape;
  const int last = view.layout.rank() - 1;
  const Extent planes = extent_of(planes_of(view).layout);
  const bool has_rows = (shape[last] == 1 || view.layout.strides[last] == 1) &&
                        (shape[last - 1] == 1 || view.layout.strides[last - 1] >= shape[last]);
  return has_rows && !view.lookup && run_alignment(program, view, last) == kWidestAccess &&
         planes.begin == 0 && std::max({planes.end, shape[last - 1], shape[last]}) < kMostExtent &&
         std::max(plane_stride(view), stride_of(view, last - 1)) < kMostStrideBytes / size_of(view.dtype);
}

Parameters::TensorMap tensor_map_of(const View& view, int box_rows, bool rounds_to_tf32) {
  const Layout& layout = view.layout;
  const int size = size_of(view.dtype);
  const auto count = [](Int value) { return static_cast<std::uint64_t>(value); };
  const auto bytes = [&](Int stride) { return count(std::max<Int>(stride * size, kWidestAccess)); };
  return {{Parameters::Relocation::Content::address, 0, view.buffer, layout.offset * size},
          size,
          rounds_to_tf32,
          {count(layout.shape.back()), count(layout.shape.end()[-2]),
           count(extent_of(planes_of(view).layout).end)},
          {bytes(stride_of(view, layout.rank() - 2)), bytes(plane_stride(view))},
          box_rows};
}

View planes_of(const View& view) {
  const Int unit = std::max<Int>(plane_stride(view), 1);
  Layout planes;
  for (int axis = 0; axis < view.layout.rank() - 2; ++axis) {
    planes.shape.push_back(view.layout.shape[axis]);
    planes.strides.push_back(stride_of(view, axis) / unit);
  }
  return {kPositions, i32, planes};
}

}  // namespace kiln
