// The parameters that all kernels of attention share, and the order in which they take tiles of queries.
#pragma once

#include "attention/formulas.cuh"
#include "attention/key_tiles.cuh"
#include "attention/results.cuh"
#include "prelude/tile_scheduler.cuh"

namespace kiln {

template <class Config>
struct Attention {
  // Whether a block must read memory to know which keys it takes.
  static constexpr bool kReadsItsPlan =
      is_given<typename Config::QueryOffsets> || is_given<typename Config::KeyOffsets> ||
      is_given<typename Config::KeyLengths> || is_given<typename Config::Pages> ||
      is_given<typename Config::Classes>;

  Sequences<Config> sequences;
  Formulas<Config> formulas;
  typename Config::Classes classes;
  Results<Config> results;

  KILN_DEVICE Interval key_tiles_of(const QueryTile& tile) const {
    return tiles_over<Config::kTileN>(sequences.seen_by_any(tile));
  }

  KILN_DEVICE KeyTiles<Config> walk(const QueryTile& tile, Interval key_tiles) const {
    return {classes, tile, key_tiles_of(tile).begin, key_tiles};
  }
};

// The scheduler's rows are the packs of all sequences, and its columns are tiles of queries. A group of its
// rows has as many keys as L2 holds. Under a causal mask, the tiles grow longer through one group and shorter
// through the next, and the last group ends with the shortest.
template <class Config>
struct QueryOrder {
  using Index = typename Config::Index;

  TileScheduler<1, Index> scheduler;
  Divisor packs;
  i64 is_reversed;

  KILN_DEVICE Index size() const { return scheduler.size(); }

  KILN_DEVICE QueryTile locate(const Sequences<Config>& sequences, Index index) const {
    const auto tile = scheduler.locate(index);
    const int across = int(scheduler.across);
    const int sequence = int(packs.divide(tile.row));
    const int column = is_reversed != 0 ? across - 1 - int(tile.column) : int(tile.column);
    return sequences.tile(sequence * across + column, int(tile.row) - sequence * int(packs.value));
  }
};

}  // namespace kiln
