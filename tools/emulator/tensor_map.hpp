// What the emulated driver encodes in a tensor map, and which bytes a box of it covers.
#pragma once

#include <array>
#include <vector>

#include "runtime/cuda/api.hpp"

namespace kiln::emulator {

/// What the asynchronous copies move, and wgmma reads, at a time.
constexpr int kChunkBytes = 16;

struct TensorMap {
  static constexpr int kMostRank = 5;
  static constexpr std::uint64_t kMark = 0x70614d726f736e54;

  /// 16 bytes of a box. Those after the first `bytes` lie beyond the tensor's edge.
  struct Chunk {
    cuda::Address address;
    int bytes;
  };

  std::uint64_t mark;  ///< It tells a map from other parameters.
  cuda::Address address;
  std::array<std::uint64_t, kMostRank> strides;  ///< In bytes. The first is an element's size.
  std::array<std::uint32_t, kMostRank> extents;
  std::array<std::uint16_t, kMostRank> box;
  int rank;
  int swizzle_bytes;  ///< 16 for none.
  bool rounds_to_tf32;

  /// In the order in which they fill shared memory, before the swizzle. `corner` has `rank` coordinates.
  std::vector<Chunk> chunks_at(const int* corner) const;
};

static_assert(sizeof(TensorMap) <= sizeof(cuda::TensorMap));

}  // namespace kiln::emulator
