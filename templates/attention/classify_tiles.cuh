// Evaluates attention's mask, to find the pairs of tiles that it empties and those that it leaves whole.
#pragma once

#include "attention/formulas.cuh"
#include "attention/key_tiles.cuh"

namespace kiln {

template <class Config>
struct ClassifyTiles {
  static constexpr int kTileN = Config::kTileN;
  static constexpr int kWarps = Config::kThreads / kWarpSize;
  static_assert(kWarps == sizeof(u32));

  Sequences<Config> sequences;
  Formulas<Config> formulas;
  TileClasses classes;
  Space<i64, 3> blocks;  // [slot, pack, share of the tiles of keys]

  KILN_DEVICE void run() const {
    const Coord<i64, 3> own = blocks.locate(block_index());
    pdl_wait();
    const QueryTile tile = sequences.tile(int(own.axis[0]), int(own.axis[1]));
    const Interval key_tiles = tiles_over<kTileN>(sequences.seen_by_any(tile));
    const int end = minimum(key_tiles.end, key_tiles.begin + int(classes.listed));
#pragma unroll 1
    for (int number = key_tiles.begin + int(own.axis[2]); number < end; number += int(blocks.row_length)) {
      classify(tile, number, classes.of(tile) + number - key_tiles.begin);
    }
  }

  // Warps take rows in turn, and lanes take keys. So work on a key alone is done once.
  KILN_DEVICE void classify(const QueryTile& tile, int number, u32* word) const {
    const int warp = thread_index() / kWarpSize;
    const int lane = thread_index() % kWarpSize;
    bool keeps_some = false;
    bool drops_some = false;
#pragma unroll 4
    for (int within = warp; within < Config::kTileM; within += kWarps) {
      const Row row = sequences.row(tile, within);
      const Interval seen = sequences.seen_from(tile, row.position);
#pragma unroll
      for (int column = 0; column < kTileN; column += kWarpSize) {
        const int key = number * kTileN + minimum(column + lane, kTileN - 1);
        bool is_out_of_range = false;
        const bool is_kept = formulas.keeps(tile, row, key, is_out_of_range);
        // A tile with a bad index counts as partly masked, so that the kernel after this one reports it.
        keeps_some |= seen.has(key) && (is_kept || is_out_of_range);
        drops_some |= seen.has(key) && (!is_kept || is_out_of_range);
      }
    }
    const u32 found = (ballot(keeps_some) != 0 ? TileClasses::kKeepsSome : 0) |
                      (ballot(drops_some) != 0 ? TileClasses::kDropsSome : 0);
    store_global_if(lane == 0, reinterpret_cast<u8*>(word) + warp, Word<1>{u8(found)});
  }
};

}  // namespace kiln
