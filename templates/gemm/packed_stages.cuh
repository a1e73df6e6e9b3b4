// Where gemm_packed keeps its operands in shared memory. They follow the table of entries.
#pragma once

#include "gemm/entry_table.cuh"
#include "hopper/layout.cuh"
#include "hopper/ring.cuh"

namespace kiln {

// A stage of B has 128 bytes of codes for each row, and so spans several K blocks. One of A has kBoxesOfA of
// those.
template <class Config>
struct PackedStages {
  static constexpr int kBlockK = 64;
  static constexpr int kStageK = 8 * kRowBytes / Config::kBits;
  static constexpr int kBoxBytes = Config::kTileM * kRowBytes;
  static constexpr int kBytesOfA = Config::kBoxesOfA * kBoxBytes;
  static constexpr int kSharingWarps = Config::kHasShared ? 2 : 0;
  using Values = SharedValues<Config, Config::kTileN, kStageK>;

  Ring a, b;
  char* const first_of_a;
  char* const first_of_b;
  char* const first_values;
  const int rank;  // The block's, in its cluster.

  // The whole block makes one. The barriers lie at the end of `shared_bytes`.
  KILN_DEVICE PackedStages(int stages_of_a, int stages_of_b, int shared_bytes, int rank)
      : a(barriers(shared_bytes, stages_of_a), stages_of_a),
        b(barriers(shared_bytes, stages_of_a + stages_of_b), stages_of_b),
        first_of_a(swizzled_shared_memory() + EntryTable<Config>::kBytes),
        first_of_b(first_of_a + stages_of_a * kBytesOfA),
        first_values(first_of_b + stages_of_b * Config::kTileN * kRowBytes),
        rank(rank) {
    a.initialise(4 * Config::kWarpgroups);
    b.initialise(4 * Config::kWarpgroups, 1 + kSharingWarps);
    sync_block();
  }

  KILN_DEVICE static u64* barriers(int end, int stages) {
    return reinterpret_cast<u64*>(swizzled_shared_memory() + end) - 2 * stages;
  }

  KILN_DEVICE char* box_of_a(int box) const { return first_of_a + a.stage() * kBytesOfA + box * kBoxBytes; }
  KILN_DEVICE char* codes() const { return first_of_b + b.stage() * Config::kTileN * kRowBytes; }
  KILN_DEVICE Values values() const { return {first_values + b.stage() * Values::kBytes}; }

  // For each warp of the consumers.
  KILN_DEVICE void release(const Ring& ring, int stage) const {
    if (lane_index() == 0) ring.release(stage, rank);
  }
};

}  // namespace kiln
