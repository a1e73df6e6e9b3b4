// Attention on the tensor cores of sm_80 and later, in the manner of FlashAttention-2.
//
// For prefill, each warp has its own rows. For decoding there are few rows, so each warp takes its own keys
// of every tile, and the warps merge at the end. Batch invariance forbids that, and a block may then be one
// warp. Keys and values in fp8 are widened in registers.
#pragma once

#include "attention/mma_tile.cuh"
#include "attention/shared_parts.cuh"
#include "attention/splits.cuh"

namespace kiln {

template <class Config>
struct AttentionMma {
  using Half = typename Config::Query;
  using Key = typename Config::Key;
  using Value = typename Config::Value;
  using Slab = kiln::Slab<Config>;
  using Context = SlabContext<Config>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kStages = Config::kStages;
  static constexpr int kKeysPerWarp = Config::kKeysPerWarp;
  static constexpr int kWarpsAlongKeys = Config::kTileN / kKeysPerWarp;
  static constexpr int kSlabs = Config::kTileM / 16 / (kThreads / kWarpSize / kWarpsAlongKeys);
  static constexpr bool kSplits = !is_same<typename Config::Work, QueryOrder<Config>>;

  using Q = MmaTile<Half, Config::kTileM, Config::kHeadSize, kThreads>;
  using K = MmaTile<Key, Config::kTileN, Config::kHeadSize, kThreads>;
  using V = MmaTile<Value, Config::kTileN, Config::kValueSize, kThreads>;

  Attention<Config> attention;
  typename Config::Work work;
  Tensor<Half, 4, 16> q;
  Tensor<Key, 4, 16> k;
  Tensor<Value, 4, 16> v;

  KILN_DEVICE static Q queries() { return {dynamic_shared_memory()}; }
  KILN_DEVICE static K keys_in(int stage) { return {queries().start + Q::kBytes + stage * K::kBytes}; }
  KILN_DEVICE static V values_in(int stage) { return {keys_in(kStages).start + stage * V::kBytes}; }

  KILN_DEVICE static int warp() { return thread_index() / kWarpSize; }
  KILN_DEVICE static int warp_row() { return warp() / kWarpsAlongKeys * kSlabs * 16; }
  KILN_DEVICE static int warp_key() { return warp() % kWarpsAlongKeys * kKeysPerWarp; }

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    if constexpr (Attention<Config>::kReadsItsPlan) {
      attention.sequences.prefetch();
      pdl_wait();
    }
    if constexpr (kSplits) {
      work.for_each(attention, [&](const Share& share) {
        attend(share);
        sync_block();
      });
    } else {
      const QueryTile tile = work.locate(attention.sequences, block_index());
      if (tile.exists()) attend({tile, attention.key_tiles_of(tile), -1});
    }
  }

  KILN_DEVICE void attend(const Share& share) const {
    if constexpr (!Attention<Config>::kReadsItsPlan) {
      prefetch(share);
      pdl_wait();
    }
    const Context context = {attention, share.tile, attention.formulas.read_scale(), warp_row()};
    Slab slabs[kSlabs];
    const KeyTiles<Config> key_tiles = attention.walk(share.tile, share.key_tiles);
    if (key_tiles.exists()) accumulate(slabs, context, key_tiles);
    if constexpr (kWarpsAlongKeys > 1) {
      merge_warps(slabs[0], context, share);
    } else {
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        if (share.place < 0) slabs[slab].write(context, slab, FinalWriter<Config>());
        if constexpr (kSplits) {
          if (share.place >= 0) slabs[slab].write(context, slab, PartWriter<Config>{work.parts, share.place});
        }
      }
    }
  }

  // A block with one tile has nothing to hide its loads behind, so they come as far as L2 while the previous
  // kernel ends. In a longer stream, that would only slow that kernel.
  KILN_DEVICE void prefetch(const Share& share) const {
    if (share.key_tiles.size() != 1) return;
    const int first = share.key_tiles.begin * Config::kTileN;
    const int end = minimum(first + Config::kTileN, share.tile.keys);
#pragma unroll 1
    for (int key = first + thread_index(); key < end; key += kThreads) {
      const Coord<i64, 4> at = {share.tile.sequence, share.tile.key_head, key, 0};
      K::prefetch_row(k.address(at));
      V::prefetch_row(v.address(at));
    }
  }

  // Tiles of K and V are fetched in turn. Each barrier says that one has arrived, and that no warp still
  // reads the one before it, whose place the next fetch takes.
  KILN_DEVICE void accumulate(Slab (&slabs)[kSlabs], const Context& context,
                              KeyTiles<Config> key_tiles) const {
    const QueryTile& tile = context.tile;
    queries().fetch([&](int within) -> RowSource<Half> {
      const Row row = attention.sequences.row(tile, within);
      return {q.address(Coord<i64, 4>{tile.sequence, row.head, row.query, 0}), row.exists};
    });
    KeyTiles<Config> ahead = key_tiles;
#pragma unroll 1
    for (int stage = 0;; ++stage, ahead.advance()) {
      fetch(keys_in(stage), k, tile, ahead);
      if (stage == kStages - 1) break;
      fetch(values_in(stage), v, tile, ahead);
    }
#pragma unroll 1
    for (int stage = 0; key_tiles.exists(); stage = stage + 1 == kStages ? 0 : stage + 1) {
      const int first_key = key_tiles.first_key();
      cp_async_wait_group<2 * kStages - 2>();
      sync_block();
      fetch(values_in(stage == 0 ? kStages - 1 : stage - 1), v, tile, ahead);
      ahead.advance();
      typename Slab::Scores scores[kSlabs] = {};
      multiply_keys(scores, keys_in(stage));

      cp_async_wait_group<2 * kStages - 2>();
      sync_block();
      fetch(keys_in(stage), k, tile, ahead);
      typename Slab::Weights weights[kSlabs];
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        slabs[slab].weigh(scores[slab], context, slab, first_key + warp_key(), key_tiles.is_masked());
        slabs[slab].rescale();
        Slab::round(scores[slab], weights[slab]);
      }
      multiply_values(slabs, weights, values_in(stage));
      key_tiles.advance();
      if (Config::kMergesParts && key_tiles.is_beyond_part_of(first_key)) {
        static_assert(!Config::kMergesParts || kSlabs * kWarpsAlongKeys == 1);
        slabs[0].close_part(context);
        slabs[0].merge_part();
      }
    }
  }

  template <class Tile, class T>
  KILN_DEVICE void fetch(Tile to, const Tensor<T, 4, 16>& from, const QueryTile& tile,
                         const KeyTiles<Config>& key_tiles) const {
    if (key_tiles.exists()) {
      const Interval in_use = attention.sequences.in_use(tile);
      to.fetch([&](int within) -> RowSource<T> {
        const int key = key_tiles.first_key() + within;
        const KeyPlace place = attention.sequences.place_of(tile, key, in_use.has(key));
        const int batch = is_given<typename Config::Pages> ? place.batch : tile.sequence;
        return {from.address(Coord<i64, 4>{batch, tile.key_head, place.key, 0}), place.batch >= 0};
      });
    }
    cp_async_commit_group();
  }

  KILN_DEVICE static void multiply(f32* accumulators, const u32 (&a)[4], u32 b0, u32 b1) {
    mma_sync<Half>(*reinterpret_cast<f32(*)[4]>(accumulators), a, b0, b1);
  }

  // ldmatrix gives a lane four fp8 in a run. A sum may take its terms in any order, so Q is read to match.
  KILN_DEVICE static void load_queries(u32 (&fragment)[4], int slab, int slice) {
    if constexpr (is_fp8<Key>) {
      const int lane = thread_index() % kWarpSize;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const char* run = queries().address(warp_row() + 16 * slab + 8 * half, slice, lane / 4, lane % 4 * 8);
        const Word<8> elements = *reinterpret_cast<const Word<8>*>(run);
        fragment[half] = elements.parts[0];
        fragment[2 + half] = elements.parts[1];
      }
    } else {
      queries().template load<true, false>(fragment, warp_row() + 16 * slab, slice);
    }
  }

  KILN_DEVICE static void multiply_keys(typename Slab::Scores (&scores)[kSlabs], K keys) {
    constexpr int kSlicesPerStep = 2 / sizeof(Key);
#pragma unroll
    for (int step = 0; step < K::kSteps; ++step) {
      u32 a[kSlicesPerStep][kSlabs][4];
#pragma unroll
      for (int i = 0; i < kSlicesPerStep * kSlabs; ++i) {
        load_queries(a[i / kSlabs][i % kSlabs], i % kSlabs, step * kSlicesPerStep + i / kSlabs);
      }
#pragma unroll
      for (int key = 0; key < kKeysPerWarp; key += 16) {
        u32 b[4];
        keys.template load<false, false>(b, warp_key() + key, step);
#pragma unroll
        for (int i = 0; i < 4 * kSlabs; ++i) {
          const int slab = i / 4;
          const int matrix = i % 4;
          f32* const accumulators = scores[slab] + key / 2 + matrix / 2 * 4;
          if constexpr (is_fp8<Key>) {
            multiply(accumulators, a[matrix % 2][slab], widen_bytes<Half, Key>(b[matrix], 0, 1),
                     widen_bytes<Half, Key>(b[matrix], 2, 3));
          } else if (matrix % 2 == 0) {
            multiply(accumulators, a[0][slab], b[matrix], b[matrix + 1]);
          }
        }
      }
    }
  }

  // ldmatrix transposes pairs of fp8, so a register holds an even and an odd column of two keys.
  KILN_DEVICE static void multiply_values(Slab (&slabs)[kSlabs],
                                          const typename Slab::Weights (&weights)[kSlabs], V values) {
    constexpr int kProductsPerStep = 4 / sizeof(Value);
#pragma unroll
    for (int key = 0; key < kKeysPerWarp; key += 16) {
#pragma unroll
      for (int step = 0; step < V::kSteps; ++step) {
        u32 b[4];
        values.template load<true, true>(b, warp_key() + key, step);
#pragma unroll
        for (int i = 0; i < kProductsPerStep * kSlabs; ++i) {
          const int n = i % kProductsPerStep;
          f32* const accumulators = slabs[i / kProductsPerStep].sums + (step * kProductsPerStep + n) * 4;
          const auto& a = weights[i / kProductsPerStep][key / 16];
          if constexpr (is_fp8<Value>) {
            multiply(accumulators, a, widen_bytes<Half, Value>(b[n / 2 * 2], n % 2, n % 2 + 2),
                     widen_bytes<Half, Value>(b[n / 2 * 2 + 1], n % 2, n % 2 + 2));
          } else {
            multiply(accumulators, a, b[2 * n], b[2 * n + 1]);
          }
        }
      }
    }
  }

  // Through the idle stages. A short context is bound by the instructions that a warp runs one after another,
  // so all the threads share out the rows that exist.
  KILN_DEVICE void merge_warps(const Slab& slab, const Context& context, const Share& share) const {
    constexpr int kChunksPerRow = Config::kValueSize / 4;
    auto& exchange = *reinterpret_cast<SlabExchange<Config, kWarpsAlongKeys>*>(dynamic_shared_memory());
    sync_block();
    slab.write(context, 0, exchange);
    sync_block();
#pragma unroll 1
    for (int chunk = thread_index(); chunk < share.tile.rows.size() * kChunksPerRow; chunk += kThreads) {
      const int within = chunk / kChunksPerRow;
      const int column = chunk % kChunksPerRow * 4;
      const Partial total = exchange.total(within, column);
      if (share.place < 0) {
        FinalWriter<Config>()
            .begin_row(context, within, total.denominator, column == 0)
            .store(column, true, total.sums);
      } else if constexpr (kSplits) {
        const PartWriter<Config> writer = {work.parts, share.place};
        writer.begin_row(context, within, total.denominator, column == 0).store(column, true, total.sums);
      }
    }
  }
};

}  // namespace kiln
