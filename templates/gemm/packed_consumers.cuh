// The two mainloops of gemm_packed. In both, a warpgroup has 64 rows of B, which it decodes into the first
// operand of the tensor cores. Both stop at K, since a code of 0 beyond it might decode to NaN.
#pragma once

#include "gemm/packed_stages.cuh"
#include "hopper/wgmma.cuh"

namespace kiln {

// For many rows of A, which wgmma reads from their stage. Each warp decodes 16 rows, one K block while the
// tensor cores multiply the last.
template <class Config>
class WgmmaConsumer {
  using Stages = PackedStages<Config>;
  using Table = EntryTable<Config>;
  using A = StageLayout<typename Config::Half, Config::kTileM, true>;
  using Fragment = u32[4];
  static constexpr int kSlicesPerChunk = Table::kOctets / 2;

 public:
  // Of the tile's sums, which the epilogue adds up.
  static constexpr int kCopies = 1;

  KILN_DEVICE WgmmaConsumer(Stages& stages, const Table& table, int warp)
      : stages_(stages), table_(table), first_row_(16 * warp) {
#pragma unroll
    for (f32& accumulator : accumulators_) accumulator = 0;
    fence_accumulators(accumulators_);
  }

  KILN_DEVICE void multiply(int k_left) {
#pragma unroll 1
    for (; k_left >= Stages::kStageK; k_left -= Stages::kStageK) multiply_stage();
    if (k_left > 0) multiply_rest(k_left);
    wgmma_wait_group<0>();
    fence_accumulators(accumulators_);
  }

  template <class Ending>
  KILN_DEVICE void stage() const {
    Ending::stage(first_row_, accumulators_);
  }

 private:
  KILN_DEVICE void multiply_stage() {
    stages_.b.wait_until_full();
#pragma unroll
    for (int block = 0; block < Stages::kStageK / Stages::kBlockK; ++block) {
      decode<4>(fragments_[block % 2], 4 * block);
      start<4>(fragments_[block % 2], 4 * block);
    }
    stages_.release(stages_.b, stages_.b.stage());
    stages_.b.advance();
  }

  KILN_DEVICE void multiply_rest(int k_count) {
    stages_.b.wait_until_full();
#pragma unroll 1
    for (int chunk = 0; 16 * kSlicesPerChunk * chunk < k_count; ++chunk) {
      decode<kSlicesPerChunk>(fragments_[0], kSlicesPerChunk * chunk);
      start<kSlicesPerChunk>(fragments_[0], kSlicesPerChunk * chunk);
      wgmma_wait_group<0>();
    }
  }

  // A slice is 16 of K, and the first starts a chunk of 16 bytes.
  template <int Slices>
  KILN_DEVICE void decode(Fragment* fragments, int first_slice) const {
    const int upper_row = first_row_ + lane_index() / 4;
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {
      const int chunk = int(u32(first_slice) / kSlicesPerChunk) + slice / kSlicesPerChunk;
      const char* upper = stages_.codes() + swizzled(upper_row, 16 * chunk);
      const auto shared = stages_.values().read(upper_row, 16 * (first_slice + slice));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragments[slice][i] = table_.decode_octet(upper + i % 2 * 8 * kRowBytes,
                                                  slice % kSlicesPerChunk * 2 + i / 2, shared.rows[i % 2]);
      }
    }
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) fence_accumulators(fragments[slice]);
  }

  // It returns once the slices before these are done.
  template <int Slices>
  KILN_DEVICE void start(const Fragment* fragments, int first_slice) {
    constexpr int kSlicesOfA = 4 * Config::kBoxesOfA;
    const int within = int(u32(first_slice) % kSlicesOfA);
    if (within == 0) stages_.a.wait_until_full();
    const u64 first = A::descriptor(shared_address(stages_.box_of_a(0)), 0, 0);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < Slices; ++i) {
      wgmma<A, A>(accumulators_, fragments[i],
                  displaced(first, within / 4 * Stages::kBoxBytes + (within % 4 + i) * 32), true);
    }
    wgmma_commit_group();
    wgmma_wait_group<1>();
    if (within == 0 && last_of_a_ >= 0) stages_.release(stages_.a, last_of_a_);
    if (within + Slices < kSlicesOfA) return;
    last_of_a_ = stages_.a.stage();
    stages_.a.advance();
  }

  Stages& stages_;
  const Table& table_;
  const int first_row_;
  int last_of_a_ = -1;
  f32 accumulators_[Config::kTileM / 2];
  Fragment fragments_[2][4];  // The two sets take turns.
};

// For up to 16 rows of A, where the count of instructions sets the pace. mma.sync takes A from registers too,
// so K may come in any order: a lane decodes whole words of codes, and loads the part of A that goes with
// them. Each warp takes a quarter of each stage's K for all 64 rows, and so loads little of A.
template <class Config>
class MmaConsumer {
  using Stages = PackedStages<Config>;
  using Table = EntryTable<Config>;
  static constexpr int kBands = Config::kTileM / 8;  // Of 8 rows of A.
  static constexpr int kPairs = Table::kOctets;      // Of weights, in a word of codes.
  static constexpr int kChunkK = 8 * kPairs;
  static_assert(Config::kBoxesOfA * Stages::kBlockK == Stages::kStageK);

 public:
  static constexpr int kCopies = 4;

  KILN_DEVICE MmaConsumer(Stages& stages, const Table& table, int warp)
      : stages_(stages), table_(table), first_row_(warp / 4 * 64), quarter_(warp % 4) {
#pragma unroll
    for (int i = 0; i < 16 * kBands; ++i) accumulators_[i / 4 / kBands][i / 4 % kBands][i % 4] = 0;
  }

  KILN_DEVICE void multiply(int k_left) {
#pragma unroll 1
    for (k_left -= quarter_ * 2 * kChunkK; k_left > -quarter_ * 2 * kChunkK; k_left -= Stages::kStageK) {
      stages_.b.wait_until_full();
      stages_.a.wait_until_full();
      if (k_left > kChunkK) {
        multiply_chunks<2>();
      } else if (k_left > 0) {
        multiply_chunks<1>();
      }
      stages_.release(stages_.b, stages_.b.stage());
      stages_.release(stages_.a, stages_.a.stage());
      stages_.b.advance();
      stages_.a.advance();
    }
  }

  template <class Ending>
  KILN_DEVICE void stage() const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < 16 * kBands; ++i) {
      const int tile = i / 4 / kBands;
      const int band = i / 4 % kBands;
      Ending::staged(quarter_, 8 * band + row_of_a(lane % 4 * 2 + i % 2),
                     first_row_ + 16 * tile + i / 2 % 2 * 8 + lane / 4) = accumulators_[tile][band][i % 4];
    }
  }

 private:
  // For a column of mma.sync. Neighbouring quads then read different banks.
  KILN_DEVICE static int row_of_a(int column) { return column / 2 + column % 2 * 4; }

  template <int Chunks>
  KILN_DEVICE void multiply_chunks() {
    const int lane = lane_index();
    u32 words[4][4];  // [16 rows, chunk and upper or lower row]
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      ldmatrix_x4<false>(words[tile], stages_.codes() + 16 * tile * kRowBytes +
                                          swizzled(first_row_ + lane % 16, 32 * quarter_ + lane / 16 * 16));
    }
#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      const int k = (2 * quarter_ + chunk) * kChunkK + lane % 4 * 2 * kPairs;
      const char* own_a =
          stages_.box_of_a(k / Stages::kBlockK) + swizzled(row_of_a(lane / 4), 2 * (k % Stages::kBlockK));
      Word<4 * kPairs> a[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        a[band] = Table::in_order_of_pairs(
            *reinterpret_cast<const Word<4 * kPairs>*>(own_a + 8 * band * kRowBytes));
      }
#pragma unroll
      for (int tile = 0; tile < 4; ++tile) {
        const auto shared = stages_.values().read(first_row_ + 16 * tile + lane / 4, k);
        multiply_words(accumulators_[tile], words[tile] + 2 * chunk, shared.rows, a);
      }
    }
  }

  // Of an upper and a lower row.
  KILN_DEVICE void multiply_words(f32 (&accumulators)[kBands][4], const u32* words,
                                  const typename Decoder<Config>::Shared* shared,
                                  const Word<4 * kPairs> (&a)[kBands]) const {
#pragma unroll
    for (int pair = 0; pair < kPairs; pair += 2) {
      u32 fragment[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) fragment[i] = table_.decode_pair(words[i % 2], pair + i / 2, shared[i % 2]);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        mma_sync<typename Config::Half>(accumulators[band], fragment, a[band].parts[pair],
                                        a[band].parts[pair + 1]);
      }
    }
  }

  Stages& stages_;
  const Table& table_;
  const int first_row_, quarter_;
  f32 accumulators_[4][kBands][4];
};

}  // namespace kiln
