// Persistent attention on Hopper's tensor cores, in the manner of FlashAttention-3.
//
// A producer warp has TMA fetch Q, K and V, and runs ahead into the next tile of queries. Each consumer is a
// warpgroup with 64 rows. The softmax hides behind the products in two ways. Consumers play ping-pong: they
// take turns to issue their products. And each works on the softmax of one tile of keys while the tensor
// cores add up the values of the tile before.
#pragma once

#include "attention/wgmma_stages.cuh"

namespace kiln {

template <class Config>
struct AttentionWgmma {
  using Stages = WgmmaStages<Config>;
  using Slab = kiln::Slab<Config>;
  static constexpr int kTileN = Config::kTileN;
  static constexpr int kConsumers = Config::kTileM / 64;
  static constexpr int kWarpgroup = 128;
  static constexpr bool kIsPaged = is_given<typename Config::Pages>;

  // The block starts with an equal share of the SM's registers for each thread.
  static constexpr int kProducerRegisters = kConsumers == 2 ? 40 : 32;
  static constexpr int kConsumerRegisters = kConsumers == 2 ? 232 : 160;

  // Barrier 0 is the whole block's. Each consumer has one that gives it its turn, and one for its own warps.
  static constexpr int kTurnBarriers = 1;
  static constexpr int kOwnBarriers = kTurnBarriers + kConsumers;

  Attention<Config> attention;
  QueryOrder<Config> order;
  Positions<int, 2> planes_of_q, planes_of_k, planes_of_v;
  i64 box_rows;  // Of K and V: a tile's, or a shorter page's.

  KILN_DEVICE void run(const TensorMap* maps) const {
    Stages stages;
    const int warp = warp_index();
    if (warp == 4 * kConsumers && elect_sync()) {
      for (int i = 0; i < 3; ++i) prefetch_tensormap(maps[i]);
    }
    stages.initialise();
    pdl_wait();
    if (warp >= 4 * kConsumers) {
      setmaxnreg_dec<kProducerRegisters>();
      if (warp == 4 * kConsumers) for_each_tile([&](const QueryTile& tile) { produce(stages, maps, tile); });
    } else {
      setmaxnreg_inc<kConsumerRegisters>();
      const f32 scale = attention.formulas.read_scale();
      if (warp / 4 == kConsumers - 1) pass_turn(warp / 4);
      for_each_tile(
          [&](const QueryTile& tile) { consume(stages, {attention, tile, scale, 16 * warp}, warp / 4); });
      if (warp / 4 == 0) wait_for_turn(0);
    }
  }

  // Every other round is dealt backwards, which evens out tiles that grow or shrink.
  template <class Visit>
  KILN_DEVICE void for_each_tile(Visit visit) const {
#pragma unroll 1
    for (u32 first = 0, own = block_index(); first + own < u32(order.size());
         first += block_count(), own = block_count() - 1 - own) {
      const QueryTile tile = order.locate(attention.sequences, int(first + own));
      if (tile.exists()) visit(tile);
    }
  }

  KILN_DEVICE KeyTiles<Config> key_tiles_of(const QueryTile& tile) const {
    return attention.walk(tile, attention.key_tiles_of(tile));
  }

  KILN_DEVICE static int plane(const Positions<int, 2>& planes, int batch, int head) {
    return batch < 0 ? -1 : planes.load<1>(Coord<i64, 2>{batch, head})[0];
  }

  // The first keys come before the queries, since their stage is free sooner.
  KILN_DEVICE void produce(Stages& stages, const TensorMap* maps, const QueryTile& tile) const {
    const int own_row = kIsPaged ? lane_index() * int(box_rows) : 0;
    bool has_queries = false;
#pragma unroll 1
    for (KeyTiles<Config> key_tiles = key_tiles_of(tile); key_tiles.exists(); key_tiles.advance()) {
      const int key = key_tiles.first_key() + own_row;
      const Interval in_use = attention.sequences.in_use(tile);
      const bool is_in_use = own_row < kTileN && key < in_use.end && key + int(box_rows) > in_use.begin;
      const KeyPlace place = attention.sequences.place_of(tile, key, !kIsPaged || is_in_use);
      fetch<kIsPaged>(stages.k, maps[1], place.key, plane(planes_of_k, place.batch, tile.key_head), own_row);
      if (!has_queries) {
        fetch<false>(stages.q, maps[0], tile.first_query + tile.rows.begin,
                     plane(planes_of_q, tile.sequence, tile.pack), 0);
      }
      has_queries = true;
      fetch<kIsPaged>(stages.v, maps[2], place.key, plane(planes_of_v, place.batch, tile.key_head), own_row);
    }
  }

  // If ByPages, each lane fetches the page that starts at its `own_row` of the tile. Plane -1 gives zeros.
  template <bool ByPages, class Tiles>
  KILN_DEVICE static void fetch(Tiles& ring, const TensorMap& map, int row, int plane, int own_row) {
    ring.wait_until_empty();
    const bool is_elected = elect_sync();
    if (is_elected) ring.expect(Tiles::kTileBytes);
    if constexpr (ByPages) sync_warp();
    if (ByPages ? own_row < kTileN : is_elected) {
#pragma unroll
      for (int box = 0; box < Tiles::kBoxes; ++box) {
        tma_load(ring.box(box) + own_row * kRowBytes, map, {64 * box, row, plane}, ring.barrier());
      }
    }
    ring.advance();
  }

  KILN_DEVICE static void wait_for_turn(int consumer) { bar_sync<2 * kWarpgroup>(kTurnBarriers + consumer); }

  KILN_DEVICE static void pass_turn(int consumer) {
    bar_arrive<2 * kWarpgroup>(kTurnBarriers + (consumer + 1 == kConsumers ? 0 : consumer + 1));
  }

  KILN_DEVICE void consume(Stages& stages, const SlabContext<Config>& context, int consumer) const {
    Slab slab;
    KeyTiles<Config> key_tiles = key_tiles_of(context.tile);
    if (key_tiles.exists()) accumulate(slab, stages, context, key_tiles, consumer);
    slab.write(context, 0, FinalWriter<Config>());
  }

  KILN_DEVICE void accumulate(Slab& slab, Stages& stages, const SlabContext<Config>& context,
                              KeyTiles<Config> key_tiles, int consumer) const {
    typename Slab::Scores scores = {};
    typename Slab::Weights weights;
    fence_accumulators(scores);
    fence_accumulators(slab.sums);
    stages.q.wait_until_full();
    stages.k.wait_until_full();
    stages.start_scores(scores, consumer);
    wgmma_wait_group<0>();
    int weighed_key = weigh(slab, scores, stages, context, key_tiles);
    Slab::round(scores, weights);
#pragma unroll 1
    while (key_tiles.exists()) {
      wait_for_values(stages, context.tile, weighed_key, consumer);
      wait_for_turn(consumer);
      stages.start_scores(scores, consumer);
      stages.start_sums(slab, weights);
      pass_turn(consumer);

      const bool ends_part = Config::kMergesParts && key_tiles.is_beyond_part_of(weighed_key);
      if (ends_part) slab.close_part(context);
      wgmma_wait_group<1>();
      weighed_key = weigh(slab, scores, stages, context, key_tiles);
      finish_sums(slab, stages);
      if (ends_part) slab.merge_part();
      Slab::round(scores, weights);
      slab.rescale();
      fence_accumulators(slab.sums);
    }
    wait_for_values(stages, context.tile, weighed_key, consumer);
    stages.start_sums(slab, weights);
    finish_sums(slab, stages);
    if constexpr (Config::kMergesParts) {
      slab.close_part(context);
      slab.merge_part();
    }
  }

  // Moves on to the next tile of keys, and returns the first key of this one. The wait for that tile is a
  // loop, which keeps the assembler from lifting the wait for the sums above the exponentials.
  KILN_DEVICE static int weigh(Slab& slab, typename Slab::Scores& scores, Stages& stages,
                               const SlabContext<Config>& context, KeyTiles<Config>& key_tiles) {
    const int first_key = key_tiles.first_key();
    const bool is_masked = key_tiles.is_masked();
    stages.k.release_and_advance();
    key_tiles.advance();
    if (!key_tiles.exists()) stages.q.release_and_advance();
    fence_accumulators(scores);
    slab.weigh(scores, context, 0, first_key, is_masked);
    fence_accumulators(scores);
    if (key_tiles.exists()) stages.k.wait_until_full();
    return first_key;
  }

  KILN_DEVICE static void finish_sums(Slab& slab, Stages& stages) {
    wgmma_wait_group<0>();
    stages.v.release_and_advance();
    fence_accumulators(slab.sums);
  }

  // TMA fetches whole boxes, and a value that is not in use may be a NaN, which a weight of 0 would pass on.
  // Each consumer clears those for itself, so that none has to wait for another.
  KILN_DEVICE void wait_for_values(const Stages& stages, const QueryTile& tile, int first_key,
                                   int consumer) const {
    stages.v.wait_until_full();
    const Interval in_use = attention.sequences.in_use(tile);
    if (!Config::kHasUnusedKeys || in_use.covers(first_key, kTileN)) return;
#pragma unroll 1
    for (int byte = thread_index() % kWarpgroup * 16; byte < Stages::V::kBoxBytes; byte += kWarpgroup * 16) {
      if (in_use.has(first_key + byte / kRowBytes)) continue;
#pragma unroll
      for (int box = 0; box < Stages::V::kBoxes; ++box) {
        *reinterpret_cast<Word<16>*>(stages.v.box(box) + byte) = {};
      }
    }
    fence_proxy_async();
    bar_sync<kWarpgroup>(kOwnBarriers + consumer);
  }
};

}  // namespace kiln
