// A persistent matrix product on Hopper's tensor cores, for f16, bf16, tf32, fp8, i8 and split f32.
//
// It uses warp specialisation. A block's last warpgroup is the producer, which runs ahead into the next tile
// while the consumers are in the epilogue of this one. Where the registers hold the accumulators of two
// tiles, two consumers play ping-pong: one is in its mainloop while the other is in its epilogue.
#pragma once

#include "gemm/box_writer.cuh"
#include "gemm/chunk_writer.cuh"
#include "gemm/strip_writer.cuh"

namespace kiln {

template <class Config>
struct GemmWgmma {
  using Pipe = Pipeline<Config>;
  using Writer = typename Config::Writer;

  // With two consumer warpgroups, the block starts with 168 registers a thread.
  static constexpr bool kMovesRegisters = Pipe::kConsumerWarps == 8;
  static constexpr int kProducerRegisters = 40;
  static constexpr int kConsumerRegisters = 232;

  Product<Config> product;
  MainloopParameters<Config> mainloop;
  i64 is_paired;       // Blocks are in clusters of two, and the tile scheduler hands out pairs of tiles.
  i64 pairs_matrices;  // A pair's tiles lie in neighbouring matrices of the batch, and not side by side.

  KILN_DEVICE void run(const TensorMap* maps) const {
    Pipe pipeline(mainloop, maps + Writer::kMaps, own_rank(), is_paired != 0);
    if constexpr (Product<Config>::kIsBySegments) pdl_wait();
    if (pipeline.warp() >= Pipe::kConsumerWarps) {
      if constexpr (kMovesRegisters) setmaxnreg_dec<kProducerRegisters>();
      if (pipeline.warp() == Pipe::kConsumerWarps && elect_sync()) produce(pipeline);
    } else {
      if constexpr (kMovesRegisters) setmaxnreg_inc<kConsumerRegisters>();
      consume(pipeline, maps);
    }
  }

  // A tile of spare rows takes one K block and drops its accumulators, so that it needs no path of its own.
  KILN_DEVICE int k_blocks(u32 number) const {
    const i64 length = Config::kHasStretches ? product.length_of_k(own_tile(number)) : product.k;
    return product.tiles.is_spare(number) ? 1 : int(u32(length + Pipe::kBlockK - 1) / Pipe::kBlockK);
  }

  KILN_DEVICE int own_rank() const { return block_index() & int(is_paired); }
  KILN_DEVICE u32 own_cluster() const { return block_index() >> int(is_paired); }
  KILN_DEVICE u32 cluster_count() const { return block_count() >> int(is_paired); }
  KILN_DEVICE bool exists(u32 number) const { return number < u32(product.tiles.size()); }

  // The second of a pair may lie wholly beyond the matrix.
  KILN_DEVICE auto own_tile(u32 number) const {
    auto tile = product.tiles.locate(number);
    if (pairs_matrices != 0) {
      tile.batch.last() = 2 * tile.batch.last() + own_rank();
    } else {
      tile.column += own_rank() * (Config::kTileN / Config::kPartsOfB);
    }
    return tile;
  }

  KILN_DEVICE void produce(Pipe& pipeline) const {
    // Unless it is by segments, the first tile is found while the previous kernel still runs.
    auto tile = own_tile(own_cluster());
    finish_computing(u32(tile.row ^ tile.column));
    pdl_wait();
#pragma unroll 1
    for (u32 number = own_cluster(); exists(number); tile = own_tile(number)) {
      pipeline.fetch(product, tile, 0, k_blocks(number));
      number += cluster_count();
    }
    pipeline.drain();
  }

  KILN_DEVICE void consume(Pipe& pipeline, const TensorMap* maps) const {
    constexpr bool kIsPingPong = Config::kConsumers == 2;
    constexpr int kConsumerThreads = 32 * Pipe::kConsumerWarps;
    const int consumer = kIsPingPong ? pipeline.warp() / Pipe::kWarpsPerConsumer : 0;
    Writer writer(product, pipeline, maps);
    pdl_wait();
#pragma unroll 1
    for (u32 number = own_cluster() + consumer * cluster_count(); exists(number);
         number += Config::kConsumers * cluster_count()) {
      const auto tile = own_tile(number);
      writer.prefetch(tile);
      // Barrier 0 is the whole block's, and barrier 1 + c gives consumer c its turn.
      if (kIsPingPong && number != own_cluster()) {
        pipeline.skip(k_blocks(number - cluster_count()));
        bar_sync<kConsumerThreads>(1 + consumer);
      }
      typename Pipe::Accumulators accumulators;
      pipeline.multiply(accumulators, product, tile, 0, k_blocks(number), [&] {
        if (kIsPingPong && exists(number + cluster_count())) bar_arrive<kConsumerThreads>(2 - consumer);
      });
      if (product.tiles.is_spare(number)) Pipe::clear(accumulators);
      writer.write(tile, accumulators);
    }
    writer.finish();
  }
};

}  // namespace kiln
