// A matrix product on Hopper with too few tiles to fill the card. The blocks of a cluster share out K, and
// then add up their accumulators in order of rank, straight from each other's shared memory.
//
// wgmma takes 64 rows of A but as few as 8 columns of B. So for a small M the operands are swapped, and the
// accumulators are transposed on their way to the epilogue.
#pragma once

#include "gemm/pipeline.cuh"

namespace kiln {

template <class Config>
struct GemmSplitK {
  using Pipe = Pipeline<Config>;
  using Tile = typename Product<Config>::Tile;
  using Accumulator = typename Config::Accumulator;
  using Results = typename Product<Config>::template Results<Config::kWidth>;
  static constexpr int kParts = Product<Config>::kParts;
  static constexpr bool kIsSwapped = Config::kIsSwapped;
  static constexpr int kWidth = Config::kWidth;

  // The tile as the epilogue sees it.
  static constexpr int kRows = kIsSwapped ? Config::kTileN : Config::kTileM;
  static constexpr int kColumns = (kIsSwapped ? Config::kTileM : Config::kTileN) / kParts;
  static constexpr int kPitch = kParts * kColumns + Config::kPadding;

  // In a round of the merge, each consumer takes one chunk from each of kUnroll rows.
  static constexpr int kChunksPerRow = kColumns / kWidth;
  static constexpr int kRowsPerPass = 32 * Pipe::kConsumerWarps / kChunksPerRow;
  static constexpr int kUnroll = Config::kUnroll;

  Product<Config> product;
  MainloopParameters<Config> mainloop;
  Divisor splits;  // At most one for each K block.

  KILN_DEVICE static Accumulator* staging() {
    return reinterpret_cast<Accumulator*>(swizzled_shared_memory());
  }

  KILN_DEVICE int start_of_share(i64 count, int split) const { return int(splits.divide(count * split)); }

  KILN_DEVICE void run(const TensorMap* maps) const {
    const i64 cluster = splits.divide<i64>(block_index());
    const int split = block_index() - int(cluster * splits.value);
    const Tile tile = product.tiles.locate(cluster);
    Pipe pipeline(mainloop, maps, split, false);
    const i64 all_k_blocks = (product.length_of_k(tile) + Pipe::kBlockK - 1) / Pipe::kBlockK;
    const int first_k_block = start_of_share(all_k_blocks, split);
    const int k_blocks = start_of_share(all_k_blocks, split + 1) - first_k_block;
    const bool is_consumer = pipeline.warp() < Pipe::kConsumerWarps;
    finish_computing(u32(tile.row ^ tile.column) + first_k_block + k_blocks);
    pdl_wait(false);

    typename Pipe::Accumulators accumulators;
    if (is_consumer) {
      pipeline.multiply(accumulators, k_blocks, [] {});
    } else if (elect_sync()) {
      pipeline.fetch(product, tile, first_k_block, k_blocks);
    }
    // Any sooner, and its blocks would crowd onto the SMs that have room.
    pdl_launch_dependents();
    sync_block();
    if (is_consumer) stage(pipeline, accumulators);
    sync_cluster();
    if (is_consumer) merge(tile, split);

    // No block may leave while another reads its accumulators.
    sync_warp();
    cluster_arrive();
    cluster_wait();
  }

  // The accumulators take the place of the stages.
  KILN_DEVICE static void stage(const Pipe& pipeline, const typename Pipe::Accumulators& accumulators) {
    const int lane = lane_index();
#pragma unroll
    for (int slab = 0; slab < Pipe::kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < Config::kTileN / 2; ++i) {
        const int row = pipeline.first_row(slab) + i / 2 % 2 * 8 + lane / 4;
        const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
        staging()[kIsSwapped ? column * kPitch + row : row * kPitch + column] = accumulators[slab][i];
      }
    }
  }

  // Each of the blocks that share the tile writes some of its rows.
  KILN_DEVICE void merge(const Tile& tile, int split) const {
    const auto& formula = product.epilogue.formula;
    const int top = int(kIsSwapped ? tile.column : tile.row);
    const int left = int(kIsSwapped ? tile.row : tile.column);
    const int rows = minimum(int(kIsSwapped ? product.n : product.m) - top, int(kRows));
    const int column = u32(thread_index()) % kChunksPerRow * kWidth;
    if (left + column >= int(kIsSwapped ? product.m : product.n)) return;

    const int end = start_of_share(rows, split + 1);
#pragma unroll 1
    for (int first = start_of_share(rows, split) + u32(thread_index()) / kChunksPerRow; first < end;
         first += kUnroll * kRowsPerPass) {
      GuardedCoord<i64, Config::kBatchRank + 2> at[kUnroll];
      typename Config::EpilogueFormula::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        const int row = first + u * kRowsPerPass;
        at[u] = {join(tile.batch, Coord<i64, 2>{top + minimum(row, end - 1), left + column}), row < end};
        inputs[u] = formula.template load<kWidth>(at[u]);
      }
      Results totals[kUnroll] = {};
#pragma unroll 2
      for (int i = 0; i < int(splits.value); ++i) {
        const Accumulator* accumulators = mapa_pointer(i, staging() + first * kPitch + column);
#pragma unroll
        for (int u = 0; u < kUnroll; ++u) {
          add_chunk(totals[u], accumulators + u * kRowsPerPass * kPitch, at[u].exists);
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
      if (exists) chunk = *reinterpret_cast<const Word<4 * kWidth>*>(accumulators + part * kColumns);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        totals.parts[part][i] = add(totals.parts[part][i], bits_as<Accumulator>(chunk, i));
      }
    }
  }
};

}  // namespace kiln
