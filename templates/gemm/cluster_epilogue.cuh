// Ends a tile whose K the blocks of a cluster have shared out. Each leaves its accumulators in its shared
// memory, in the place of the stages. Each then adds up some of the rows, in order of rank, and writes them.
#pragma once

#include "gemm/product.cuh"
#include "hopper/instructions.cuh"

namespace kiln {

// Gives each block of a cluster a share of something.
struct ClusterShares {
  Divisor count;

  KILN_DEVICE i64 own_cluster() const { return count.divide<i64>(block_index()); }
  KILN_DEVICE int own() const { return block_index() - int(own_cluster() * count.value); }
  KILN_DEVICE int start_of_share(i64 total, int split) const { return int(count.divide(total * split)); }
};

// The results that a tile may write, as the epilogue indexes them.
template <int BatchRank>
struct Patch {
  Coord<i64, BatchRank> batch;
  int top, left, bottom, right;
};

// The tile has `Rows` by `Columns` accumulators. If IsTransposed, the columns of wgmma run down it. Warps
// that share out K among themselves each leave one of the `Copies`.
template <class Config, int Rows, int Columns, bool IsTransposed, int Copies = 1>
struct ClusterEpilogue {
  using Accumulator = typename Config::Accumulator;
  using Results = typename Product<Config>::template Results<Config::kWidth>;
  static constexpr int kParts = Product<Config>::kParts;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kResults = Columns / kParts;
  static constexpr int kPitch = Columns + Config::kPadding;

  // In a round of the merge, each consumer takes one chunk from each of kUnroll rows.
  static constexpr int kChunksPerRow = kResults / kWidth;
  static constexpr int kThreads = 128 * Config::kWarpgroups;
  static constexpr int kRowsPerPass = kThreads / kChunksPerRow;
  static constexpr int kUnroll = Config::kUnroll;

  KILN_DEVICE static Accumulator& staged(int copy, int row, int column) {
    return reinterpret_cast<Accumulator*>(swizzled_shared_memory())[(copy * Rows + row) * kPitch + column];
  }

  // A warp's accumulators of one wgmma, whose 16 rows start at `first_row`.
  template <int Count>
  KILN_DEVICE static void stage(int first_row, const Accumulator (&accumulators)[Count]) {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int row = first_row + i / 2 % 2 * 8 + lane / 4;
      const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
      (IsTransposed ? staged(0, column, row) : staged(0, row, column)) = accumulators[i];
    }
  }

  // Every thread of the cluster calls this or `stand_by`.
  KILN_DEVICE static void merge(const typename Config::EpilogueFormula& formula,
                                const Patch<Config::kBatchRank>& patch, const ClusterShares& splits) {
    // A cluster's barrier takes a few times as long as a block's.
    const bool is_alone = splits.count.value == 1;
    is_alone ? bar_sync<kThreads>(1) : sync_cluster();
    const int column = u32(thread_index()) % kChunksPerRow * kWidth;
    if (patch.left + column < patch.right) write_rows(formula, patch, splits, column);
    if (!is_alone) leave();
  }

  KILN_DEVICE static void stand_by(const ClusterShares& splits) {
    if (splits.count.value == 1) return;
    sync_warp();
    sync_cluster();
    leave();
  }

 private:
  // No block may end while another reads its accumulators.
  KILN_DEVICE static void leave() {
    sync_warp();
    cluster_arrive();
    cluster_wait();
  }

  KILN_DEVICE static void write_rows(const typename Config::EpilogueFormula& formula,
                                     const Patch<Config::kBatchRank>& patch, const ClusterShares& splits,
                                     int column) {
    const int rows = minimum(patch.bottom - patch.top, Rows);
    const int end = splits.start_of_share(rows, splits.own() + 1);
#pragma unroll 1
    for (int first = splits.start_of_share(rows, splits.own()) + u32(thread_index()) / kChunksPerRow;
         first < end; first += kUnroll * kRowsPerPass) {
      GuardedCoord<i64, Config::kBatchRank + 2> at[kUnroll];
      typename Config::EpilogueFormula::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        const int row = first + u * kRowsPerPass;
        at[u] = {join(patch.batch, Coord<i64, 2>{patch.top + minimum(row, end - 1), patch.left + column}),
                 row < end};
        inputs[u] = formula.template load<kWidth>(at[u]);
      }
      Results totals[kUnroll] = {};
#pragma unroll 2
      for (int i = 0; i < int(splits.count.value); ++i) {
        const Accumulator* accumulators = mapa_pointer(i, &staged(0, first, column));
#pragma unroll
        for (int j = 0; j < Copies * kUnroll; ++j) {
          const int u = j % kUnroll;
          add_chunk(totals[u], accumulators + (j / kUnroll * Rows + u * kRowsPerPass) * kPitch, at[u].exists);
        }
      }
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) totals[u].store(formula, at[u], inputs[u]);
    }
  }

  KILN_DEVICE static void add_chunk(Results& totals, const Accumulator* accumulators, bool exists) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      Word<4 * kWidth> chunk = {};
      if (exists) chunk = *reinterpret_cast<const Word<4 * kWidth>*>(accumulators + part * kResults);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        totals.parts[part][i] = add(totals.parts[part][i], bits_as<Accumulator>(chunk, i));
      }
    }
  }
};

}  // namespace kiln
