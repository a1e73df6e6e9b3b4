// The mainloop of Hopper's matrix products. A producer thread has TMA fill a ring of stages, each with one
// K block of both operands, and the consumers run wgmma on them.
//
// Blocks may work in pairs, on tiles that have the same rows of A. Each then fetches half of those, and
// multicasts it. Sharing B like that gains nothing: neighbouring SMs that ask for the same cache lines at the
// same time already get them at little cost.
#pragma once

#include "gemm/fetcher.cuh"
#include "gemm/product.cuh"
#include "hopper/ring.cuh"
#include "hopper/wgmma.cuh"

namespace kiln {

template <class Config>
struct MainloopParameters {
  // From (batch axes, piece) to a plane of the tensor map.
  Positions<int, Config::kBatchRank + 1> planes_of_a, planes_of_b;
  i64 stages;
  i64 shared_bytes;  // The barriers lie at their end.
};

template <class Config>
class Pipeline {
  using A = StageLayout<typename Config::ElementA, Config::kTileM, Config::kKMajorA>;
  using B = StageLayout<typename Config::ElementB, Config::kTileN, Config::kKMajorB>;
  using PartOfA = StageLayout<typename A::Element, Config::kTileM / Config::kPartsOfA, Config::kKMajorA>;
  using PartOfB = StageLayout<typename B::Element, Config::kTileN / Config::kPartsOfB, Config::kKMajorB>;
  using Tile = typename Product<Config>::Tile;
  using Accumulator = typename Config::Accumulator;
  static constexpr int kStageBytes = A::kBytes + B::kBytes;

  // A split f32 is the sum of three pieces. Six products of pieces matter, and the smallest come first.
  // Each hexadecimal digit, from the lowest up, names a piece.
  static constexpr int kTerms = Config::kIsBf16x3 ? 6 : 1;
  static constexpr u32 kPiecesOfA = Config::kIsBf16x3 ? 0x001102 : 0;
  static constexpr u32 kPiecesOfB = Config::kIsBf16x3 ? 0x010120 : 0;

 public:
  static constexpr int kBlockK = A::kBlockK;

  // A consumer is the one or two warpgroups that share a tile.
  static constexpr int kWarpsPerConsumer = 4 * Config::kWarpgroups;
  static constexpr int kConsumerWarps = kWarpsPerConsumer * Config::kConsumers;

  // A warpgroup has one or more slabs of 64 rows.
  static constexpr int kSlabs = Config::kTileM / 64 / Config::kWarpgroups;
  using Accumulators = Accumulator[kSlabs][Config::kTileN / 2];

  // Every thread of the cluster makes one. `maps` are two for each part of A and then of B, and `rank` is the
  // block's in the cluster.
  KILN_DEVICE Pipeline(const MainloopParameters<Config>& mainloop, const TensorMap* maps, int rank,
                       bool is_paired)
      : mainloop_(mainloop),
        maps_(maps),
        warp_(warp_index()),
        rank_(rank),
        is_paired_(is_paired),
        ring_(reinterpret_cast<u64*>(swizzled_shared_memory() + int(mainloop.shared_bytes)) -
                  2 * int(mainloop.stages),
              int(mainloop.stages)) {
    if (warp_ == kConsumerWarps && elect_sync()) {
      for (int i = 0; i < 2 * (Config::kPartsOfA + Config::kPartsOfB); ++i) prefetch_tensormap(maps[i]);
    }
    ring_.initialise(is_paired ? 2 * kWarpsPerConsumer : kWarpsPerConsumer);
    sync_block();
    if (is_paired) sync_cluster();
  }

  KILN_DEVICE int warp() const { return warp_; }
  KILN_DEVICE char* end_of_stages() const { return stage(int(mainloop_.stages)); }

  // The first of this warp's 16 rows of a slab, within the tile.
  KILN_DEVICE int first_row(int slab) const { return top_of(slab) + (warp_ & 3) * 16; }

  // The producer's side. K blocks count from the start of the tile's stretch.
  KILN_DEVICE void fetch(const Product<Config>& product, const Tile& tile, int first_k_block, int k_blocks) {
    first_k_block += int(u32(product.first_k(tile)) / kBlockK);
    const Fetcher<PartOfA, Config::kPartsOfA> a(maps_, int(tile.row), end_of_a(product, tile), is_paired_,
                                                rank_);
    const Fetcher<PartOfB, Config::kPartsOfB> b(maps_ + 2 * Config::kPartsOfA, int(tile.column),
                                                int(product.n), false, 0);
#pragma unroll 1
    for (int term = 0; term < kTerms; ++term) {
      const int plane_of_a = plane(mainloop_.planes_of_a, tile, kPiecesOfA >> 4 * term & 3);
      const int plane_of_b = plane(mainloop_.planes_of_b, tile, kPiecesOfB >> 4 * term & 3);
#pragma unroll 1
      for (int k_block = first_k_block; k_block < first_k_block + k_blocks; ++k_block, ring_.advance()) {
        if (!is_own(k_block)) continue;
        ring_.wait_until_empty();
        ring_.expect(a.bytes() + b.bytes());
        a.fetch(stage(ring_.stage()), k_block * kBlockK, plane_of_a, ring_.barrier());
        b.fetch(stage(ring_.stage()) + A::kBytes, k_block * kBlockK, plane_of_b, ring_.barrier());
      }
    }
  }

  // The producer calls this last: the other block's consumers must not find this block's barriers gone.
  KILN_DEVICE void drain() { ring_.drain(); }

  // The consumers' side. There is at least one K block. It calls `signal_other` once the last wgmma is
  // issued.
  template <class SignalOther>
  KILN_DEVICE void multiply(Accumulators& accumulators, const Product<Config>& product, const Tile& tile,
                            int first_k_block, int k_blocks, SignalOther signal_other) {
    if constexpr (Config::kPromotes) {
      auto scales = product.template thread_scales<2 * kSlabs, Config::kTileN, kBlockK>(
          tile, [&](int slab) { return first_row(slab); }, 0, first_k_block * kBlockK);
      multiply_and_promote(accumulators, scales, k_blocks * kTerms);
      signal_other();
    } else {
      multiply_in_place(accumulators, k_blocks, signal_other);
    }
  }

  KILN_DEVICE static void clear(Accumulators& accumulators) {
#pragma unroll
    for (auto& slab : accumulators) {
#pragma unroll
      for (Accumulator& accumulator : slab) accumulator = 0;
    }
  }

  // Passes over the stages that the other consumer takes.
  KILN_DEVICE void skip(int k_blocks) { ring_.skip(k_blocks * kTerms); }

 private:
  // Producers lie in different warps, and take turns. None passes over a whole lap of the ring, after which
  // it would mistake a barrier's phase.
  KILN_DEVICE bool is_own(int k_block) const {
    return Config::kProducers == 1 || u32(k_block) % Config::kProducers == warp_ - kConsumerWarps;
  }

  KILN_DEVICE int top_of(int slab) const {
    return ((warp_ >> 2 & (Config::kWarpgroups - 1)) * kSlabs + slab) * 64;
  }

  KILN_DEVICE char* stage(int number) const { return swizzled_shared_memory() + number * kStageBytes; }

  // A segment may end anywhere, so its short boxes are half as high as the others, and reach on into the
  // next.
  KILN_DEVICE int end_of_a(const Product<Config>& product, const Tile& tile) const {
    if constexpr (!Product<Config>::kIsBySegments) return int(product.m);
    const int granule = Config::kTileM / 2 >> int(is_paired_);
    return int(tile.row) + ((int(product.bottom(tile) - tile.row) + granule - 1) & -granule);
  }

  template <class Planes>
  KILN_DEVICE static int plane(const Planes& planes, const Tile& tile, int piece) {
    return planes.template load<1>(join(tile.batch, Coord<i64, 1>{piece}))[0];
  }

  KILN_DEVICE void release(int number) const {
    const int lane = lane_index();
    if (lane <= int(is_paired_)) ring_.release(number, rank_ ^ lane);
  }

  KILN_DEVICE void start_slab(Accumulator (&accumulators)[Config::kTileN / 2], int slab, bool adds) const {
    const u32 address = shared_address(stage(ring_.stage()));
#pragma unroll
    for (int slice = 0; slice < A::kSlices; ++slice) {
      wgmma<A, B>(accumulators, A::descriptor(address, top_of(slab), slice),
                  B::descriptor(address + A::kBytes, 0, slice), adds || slice > 0);
    }
  }

  // A K block's wgmma is issued before the one before it is awaited, so the tensor cores never run dry.
  template <class SignalOther>
  KILN_DEVICE void multiply_in_place(Accumulators& accumulators, int k_blocks, SignalOther signal_other) {
#if __CUDACC_VER_MAJOR__ == 12
    // The first wgmma overwrites the accumulators, but if those start undefined, older compilers wait for
    // each.
    clear(accumulators);
#pragma unroll
    for (auto& slab : accumulators) fence_accumulators(slab);
#endif
    int previous = 0;
#pragma unroll 1
    for (int k_block = 0; k_block < k_blocks; ++k_block, ring_.advance()) {
      ring_.wait_until_full();
      wgmma_fence();
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) start_slab(accumulators[slab], slab, k_block > 0);
      wgmma_commit_group();
      wgmma_wait_group<1>();
      if (k_block > 0) release(previous);
      previous = ring_.stage();
    }
    signal_other();
    wgmma_wait_group<0>();
    release(previous);
#pragma unroll
    for (auto& slab : accumulators) fence_accumulators(slab);
  }

  // The tensor cores truncate as they add, and keep only about 14 bits of a sum of fp8 products. So each
  // K block's result is promoted: scaled and added to the accumulators by the ordinary cores, while another
  // warpgroup takes its turn.
  template <class Scales>
  KILN_DEVICE void multiply_and_promote(Accumulators& accumulators, Scales& scales, int k_blocks) {
    clear(accumulators);
    f32 partial[Config::kTileN / 2];
#pragma unroll 1
    for (int k_block = 0; k_block < k_blocks; ++k_block, ring_.advance()) {
      const auto factors = scales.next();
      ring_.wait_until_full();
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        wgmma_fence();
        start_slab(partial, slab, false);
        wgmma_commit_group();
        wgmma_wait_group<0>();
        if (slab == kSlabs - 1) release(ring_.stage());
        fence_accumulators(partial);
#pragma unroll
        for (int i = 0; i < Config::kTileN / 2; ++i) {
          accumulators[slab][i] = fma(partial[i], factors.of(2 * slab, i), accumulators[slab][i]);
        }
      }
    }
  }

  const MainloopParameters<Config>& mainloop_;
  const TensorMap* const maps_;
  const int warp_;
  const int rank_;
  const bool is_paired_;
  Ring ring_;
};

}  // namespace kiln
