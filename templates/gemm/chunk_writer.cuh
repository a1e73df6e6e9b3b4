// Writes a warp's accumulators through any epilogue, to any strides. They pass through shared memory 64
// columns at a time, which makes every access wide, and leaves few copies of the formula in the code.
#pragma once

#include "gemm/pipeline.cuh"

namespace kiln {

template <class Config>
class ChunkWriter {
  using Formula = typename Config::EpilogueFormula;
  using Tile = typename Product<Config>::Tile;
  using Accumulators = typename Pipeline<Config>::Accumulators;
  using At = GuardedCoord<i64, Config::kBatchRank + 2>;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  using Accumulator = typename Config::Accumulator;
  using Results = typename Product<Config>::template Results<kWidth>;

  // A strip is 64 columns of accumulators. In a product of pairs, half of those are from each part.
  static constexpr int kParts = Config::kPartsOfB;
  static constexpr int kStripResults = 64 / kParts;
  static constexpr int kStripsPerSlab = Config::kTileN / 64;
  static constexpr int kStrips = Pipeline<Config>::kSlabs * kStripsPerSlab;

  // In a round, each lane takes kUnroll chunks.
  static constexpr int kRowsPerRound = 32 * kUnroll * kWidth / kStripResults;
  static constexpr int kRoundsPerStrip = 16 / kRowsPerRound;

  struct Round {
    typename Formula::template Inputs<kWidth> inputs[kUnroll];
  };

 public:
  static constexpr int kMaps = 0;

  KILN_DEVICE ChunkWriter(const Product<Config>& product, const Pipeline<Config>& pipeline,
                          const TensorMap* /*maps*/)
      : product_(product),
        pipeline_(pipeline),
        staging_(reinterpret_cast<Accumulator*>(pipeline.end_of_stages() +
                                                pipeline.warp() * Config::kStagingBytes)) {}

  // The formula's inputs are loaded a round ahead, and the first round's while the tile is multiplied.
  // Promotion leaves no registers for that.
  KILN_DEVICE void prefetch(const Tile& tile) {
    if constexpr (!Config::kPromotes) next_ = load(tile, 0);
  }

  KILN_DEVICE void write(const Tile& tile, const Accumulators& accumulators) {
    if constexpr (Config::kPromotes) next_ = load(tile, 0);
#pragma unroll 1
    for (int round = 0; round < kStrips * kRoundsPerStrip; ++round) {
      const Round current = next_;
      if (round + 1 < kStrips * kRoundsPerStrip) next_ = load(tile, round + 1);
      if (int(tile.column) + round / kRoundsPerStrip % kStripsPerSlab * kStripResults >= int(product_.n)) {
        continue;
      }
      if (round % kRoundsPerStrip == 0) stage(accumulators, round / kRoundsPerStrip);
      Results results[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) unstage(results[u], round, u);
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        results[u].store(product_.epilogue.formula, locate(tile, round, u), current.inputs[u]);
      }
    }
  }

  KILN_DEVICE void finish() const {}

 private:
  // Where a lane's chunk `u` of a round lies within its strip.
  KILN_DEVICE static int row_of(int round, int u) {
    return round % kRoundsPerStrip * kRowsPerRound + (u * 32 + lane_index()) * kWidth / kStripResults;
  }
  KILN_DEVICE static int column_of(int u) { return (u * 32 + lane_index()) * kWidth % kStripResults; }

  KILN_DEVICE At locate(const Tile& tile, int round, int u) const {
    const int strip = round / kRoundsPerStrip;
    const int row = int(tile.row) + pipeline_.first_row(strip / kStripsPerSlab) + row_of(round, u);
    const int column = int(tile.column) + strip % kStripsPerSlab * kStripResults + column_of(u);
    const int m = int(product_.bottom(tile));
    const int n = int(product_.n);
    return {join(tile.batch, Coord<i64, 2>{minimum(row, m - 1), minimum(column, n - kWidth)}),
            row < m && column < n};
  }

  KILN_DEVICE Round load(const Tile& tile, int round) const {
    Round loaded;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      loaded.inputs[u] = product_.epilogue.formula.template load<kWidth>(locate(tile, round, u));
    }
    return loaded;
  }

  KILN_DEVICE void stage(const Accumulators& accumulators, int wanted_strip) const {
    const int lane = lane_index();
    sync_warp();
    // Registers cannot be indexed at run time.
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (strip != wanted_strip) continue;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const int part = i * kParts / 16;
        const Accumulator* pair = accumulators[strip / kStripsPerSlab] +
                                  part * (Config::kTileN / 2 / kParts) +
                                  strip % kStripsPerSlab * (kStripResults / 2) + 2 * i % (kStripResults / 2);
        store_shared(staging_ + staged_accumulator(i % 2 * 8 + lane / 4, i / 2 * 8 + lane % 4 * 2),
                     bits_as<u32>(pair[0]), bits_as<u32>(pair[1]));
      }
    }
    sync_warp();
  }

  KILN_DEVICE void unstage(Results& results, int round, int u) const {
    constexpr int kPerWord = kWidth < 4 ? kWidth : 4;
#pragma unroll
    for (int i = 0; i < kParts * kWidth; i += kPerWord) {
      const int column = i / kWidth * kStripResults + column_of(u) + i % kWidth;
      const auto word = *reinterpret_cast<const Word<4 * kPerWord>*>(
          staging_ + staged_accumulator(row_of(round, u), column));
      memcpy(results.parts[i / kWidth] + i % kWidth, &word, sizeof(word));
    }
  }

  const Product<Config>& product_;
  const Pipeline<Config>& pipeline_;
  Accumulator* const staging_;
  Round next_;
};

}  // namespace kiln
