// A matrix product on Hopper with too few tiles to fill the card. The blocks of a cluster share out K, and
// then add up their accumulators straight from each other's shared memory.
//
// wgmma takes 64 rows of A but as few as 8 columns of B. So for a small M the operands are swapped, and the
// accumulators are transposed on their way to the epilogue.
#pragma once

#include "gemm/cluster_epilogue.cuh"
#include "gemm/pipeline.cuh"

namespace kiln {

template <class Config>
struct GemmSplitK {
  using Pipe = Pipeline<Config>;
  using Tile = typename Product<Config>::Tile;
  static constexpr bool kIsSwapped = Config::kIsSwapped;
  using Ending = ClusterEpilogue<Config, kIsSwapped ? Config::kTileN : Config::kTileM,
                                 kIsSwapped ? Config::kTileM : Config::kTileN, kIsSwapped>;

  Product<Config> product;
  MainloopParameters<Config> mainloop;
  ClusterShares splits;  // At most one for each K block.

  KILN_DEVICE void run(const TensorMap* maps) const {
    const int split = splits.own();
    const Tile tile = product.tiles.locate(splits.own_cluster());
    Pipe pipeline(mainloop, maps, split, false);
    const i64 all_k_blocks = (product.length_of_k(tile) + Pipe::kBlockK - 1) / Pipe::kBlockK;
    const int first_k_block = splits.start_of_share(all_k_blocks, split);
    const int k_blocks = splits.start_of_share(all_k_blocks, split + 1) - first_k_block;
    const bool is_consumer = pipeline.warp() < Pipe::kConsumerWarps;
    finish_computing(u32(tile.row ^ tile.column) + first_k_block + k_blocks);
    pdl_wait(false);

    typename Pipe::Accumulators accumulators;
    if (is_consumer) {
      pipeline.multiply(accumulators, product, tile, first_k_block, k_blocks, [] {});
    } else if (elect_sync()) {
      pipeline.fetch(product, tile, first_k_block, k_blocks);
    }
    // Any sooner, and its blocks would crowd onto the SMs that have room.
    pdl_launch_dependents();
    sync_block();
    if (!is_consumer) return Ending::stand_by(splits);
#pragma unroll
    for (int slab = 0; slab < Pipe::kSlabs; ++slab) {
      Ending::stage(pipeline.first_row(slab), accumulators[slab]);
    }
    Ending::merge(product.epilogue.formula, patch_of(tile), splits);
  }

  KILN_DEVICE Patch<Config::kBatchRank> patch_of(const Tile& tile) const {
    if (kIsSwapped) return {tile.batch, int(tile.column), int(tile.row), int(product.n), int(product.m)};
    return {tile.batch, int(tile.row), int(tile.column), int(product.m), int(product.n)};
  }
};

}  // namespace kiln
