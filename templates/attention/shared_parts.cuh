// Shares out the parts of fixed_order.cuh, for few tiles of queries. The blocks of a tile take turns at its
// parts, and merge_parts.cuh finishes it.
#pragma once

#include "attention/splits.cuh"

namespace kiln {

template <class Config>
struct SharedParts {
  QueryOrder<Config> order;
  Divisor blocks_per_tile;
  i64 most_parts;  // Each tile has a place for that many.
  Parts parts;

  // As in Splits.
  template <class Visit>
  KILN_DEVICE void for_each(const Attention<Config>& attention, Visit visit) const {
    const int number = blocks_per_tile.divide(block_index());
    const int step = int(blocks_per_tile.value);
    const QueryTile tile = order.locate(attention.sequences, number);
    const Interval seen = attention.key_tiles_of(tile);
    const Interval all = FixedParts::parts_over(seen);
#pragma unroll 1
    for (int part = all.begin + block_index() - number * step; part < all.end; part += step) {
      const Interval key_tiles = {maximum(FixedParts::first_tile_of(part), seen.begin),
                                  minimum(FixedParts::first_tile_of(part + 1), seen.end)};
      visit(Share{tile, key_tiles, number * int(most_parts) + part});
    }
  }
};

}  // namespace kiln
