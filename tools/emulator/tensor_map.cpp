#include "tools/emulator/tensor_map.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "tools/emulator/card.hpp"
#include "tools/emulator/state.hpp"

namespace kiln {
namespace {

// By CUtensorMapDataType. The packed types after these are Blackwell's.
constexpr auto kElementBytes = std::to_array({1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4});

}  // namespace

std::vector<emulator::TensorMap::Chunk> emulator::TensorMap::chunks_at(const int* corner) const {
  const auto size = static_cast<std::int64_t>(strides[0]);
  std::int64_t rows = 1;
  for (int axis = 1; axis < rank; ++axis) rows *= box[axis];
  std::vector<Chunk> chunks;
  for (std::int64_t row = 0; row < rows; ++row) {
    cuda::Address start = address;
    bool exists = true;
    for (std::int64_t axis = 1, rest = row; axis < rank; rest /= box[axis++]) {
      const std::int64_t index = corner[axis] + (rest % box[axis]);
      exists &= index >= 0 && index < extents[axis];
      start += index * strides[axis];
    }
    for (std::int64_t byte = corner[0] * size; byte < (std::int64_t{corner[0]} + box[0]) * size;
         byte += kChunkBytes) {
      const std::int64_t left = exists && byte >= 0 ? (extents[0] * size) - byte : 0;
      chunks.push_back({start + byte, static_cast<int>(std::clamp<std::int64_t>(left, 0, kChunkBytes))});
    }
  }
  return chunks;
}

namespace cuda {

using namespace emulator;

// The checks are those that cuda.h lists.
Status cuTensorMapEncodeTiled(cuda::TensorMap* map, int type, std::uint32_t rank, void* address,
                              const std::uint64_t* extents, const std::uint64_t* strides,
                              const std::uint32_t* box, const std::uint32_t* steps, int interleave,
                              int swizzle, int fetch, int fill) {
  if (!card().is_hopper()) return kNotSupported;
  const auto lies_in = [](auto value, std::uint64_t low, std::uint64_t high) {
    return std::cmp_greater_equal(value, low) && std::cmp_less_equal(value, high);
  };
  if (map == nullptr || std::bit_cast<Address>(map) % alignof(cuda::TensorMap) != 0 ||
      !lies_in(type, 0, kElementBytes.size() - 1) || !lies_in(rank, 1, emulator::TensorMap::kMostRank) ||
      std::bit_cast<Address>(address) % emulator::kChunkBytes != 0 || !lies_in(interleave, 0, 2) ||
      !lies_in(swizzle, 0, kSwizzleOf128Bytes) || !lies_in(fetch, 0, kL2FetchOf256Bytes) ||
      !lies_in(fill, 0, 1)) {
    return kInvalidValue;
  }
  emulator::TensorMap encoded = {.mark = emulator::TensorMap::kMark,
                                 .address = std::bit_cast<Address>(address),
                                 .strides = {static_cast<std::uint64_t>(kElementBytes.at(type))},
                                 .extents = {},
                                 .box = {},
                                 .rank = static_cast<int>(rank),
                                 .swizzle_bytes = emulator::kChunkBytes << swizzle,
                                 .rounds_to_tf32 = type >= kMapOfTf32};
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    if (axis > 0) encoded.strides.at(axis) = strides[axis - 1];
    if (!lies_in(extents[axis], 1, 1U << 31) || !lies_in(box[axis], 1, 256) || !lies_in(steps[axis], 1, 8) ||
        (axis > 0 && (strides[axis - 1] % emulator::kChunkBytes != 0 || strides[axis - 1] >> 40 != 0))) {
      return kInvalidValue;
    }
    encoded.extents.at(axis) = extents[axis];
    encoded.box.at(axis) = box[axis];
  }
  const int row_bytes = encoded.box[0] * kElementBytes.at(type);
  if (row_bytes % emulator::kChunkBytes != 0 || (swizzle != 0 && row_bytes > encoded.swizzle_bytes)) {
    return kInvalidValue;
  }
  // These are valid, but not modelled.
  if (interleave != kNotInterleaved || fill != kFillWithZeros || std::count(steps, steps + rank, 1) != rank ||
      row_bytes < encoded.swizzle_bytes) {
    return kNotSupported;
  }
  *map = {};
  std::memcpy(map, &encoded, sizeof(encoded));
  return kSuccess;
}

}  // namespace cuda
}  // namespace kiln
