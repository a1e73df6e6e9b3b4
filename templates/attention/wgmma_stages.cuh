// Where Hopper's attention keeps Q, K and V in shared memory, and the products that read them there.
#pragma once

#include "attention/slab.cuh"
#include "hopper/layout.cuh"
#include "hopper/ring.cuh"
#include "hopper/wgmma.cuh"

namespace kiln {

// A ring of tiles that have `Rows` rows, and a box for each 64 of their `Columns`.
template <int Rows, int Columns, int Stages>
struct TileRing : Ring {
  static constexpr int kBoxes = (Columns + 63) / 64;
  static constexpr int kBoxBytes = Rows * kRowBytes;
  static constexpr int kTileBytes = kBoxes * kBoxBytes;
  static constexpr int kBytes = Stages * kTileBytes;

  char* const start;

  KILN_DEVICE TileRing(char* start, u64* barriers) : Ring(barriers, Stages), start(start) {}

  KILN_DEVICE char* box(int number) const { return start + stage() * kTileBytes + number * kBoxBytes; }

  // For each warp of the consumers.
  KILN_DEVICE void release_and_advance() {
    if (lane_index() == 0) release(stage(), 0);
    advance();
  }
};

template <class Config>
struct WgmmaStages {
  using Half = typename Config::Query;
  using Slab = kiln::Slab<Config>;
  static constexpr int kStages = Config::kStages;
  static constexpr int kQueryStages = Config::kQueryStages;
  using Q = TileRing<Config::kTileM, Config::kHeadSize, kQueryStages>;
  using K = TileRing<Config::kTileN, Config::kHeadSize, kStages>;
  using V = TileRing<Config::kTileN, Config::kValueSize, kStages>;

  Q q{swizzled_shared_memory(), barriers()};
  K k{q.start + Q::kBytes, barriers() + 2 * kQueryStages};
  V v{k.start + K::kBytes, barriers() + 2 * (kQueryStages + kStages)};

  KILN_DEVICE static u64* barriers() {
    return reinterpret_cast<u64*>(swizzled_shared_memory() + Q::kBytes + K::kBytes + V::kBytes);
  }

  KILN_DEVICE void initialise() const {
    constexpr int kConsumerWarps = Config::kTileM / 16;
    q.initialise(kConsumerWarps);
    k.initialise(kConsumerWarps);
    v.initialise(kConsumerWarps);
    sync_block();
  }

  // Starts scores = Q K^T, for a consumer's 64 rows.
  KILN_DEVICE void start_scores(typename Slab::Scores& scores, int consumer) const {
    using A = StageLayout<Half, Config::kTileM, true>;
    using B = StageLayout<Half, Config::kTileN, true>;
    const u64 a = A::descriptor(shared_address(q.box(0)), 64 * consumer, 0);
    const u64 b = B::descriptor(shared_address(k.box(0)), 0, 0);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < (Config::kHeadSize + 15) / 16; ++slice) {
      const int within = slice % A::kSlices * 32;
      wgmma<A, B>(scores, displaced(a, slice / A::kSlices * Q::kBoxBytes + within),
                  displaced(b, slice / B::kSlices * K::kBoxBytes + within), slice > 0);
    }
    wgmma_commit_group();
  }

  // Starts sums += weights V.
  KILN_DEVICE void start_sums(Slab& slab, const typename Slab::Weights& weights) const {
    using A = StageLayout<Half, 64, true>;
    using B = StageLayout<Half, Config::kValueColumns, false, Config::kTileN>;
    const u32 address = shared_address(v.box(0));
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < B::kSlices; ++slice) {
      wgmma<A, B>(slab.sums, weights[slice], B::descriptor(address, 0, slice), true);
    }
    wgmma_commit_group();
  }
};

}  // namespace kiln
