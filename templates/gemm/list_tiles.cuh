// Lists the rows of tiles of a product by segments, for gemm/grouped_tile_scheduler.cuh. Every block goes
// through all the lengths, and writes its share of each segment's rows.
#pragma once

#include "gemm/grouped_tile_scheduler.cuh"
#include "segments/lengths.cuh"

namespace kiln {

template <class Config>
struct ListTiles {
  static constexpr int kThreads = Config::kThreads;

  typename Config::Lengths lengths;
  TileList list;
  i64 blocks;

  KILN_DEVICE void run() const {
    lengths.prefetch(thread_index());
    pdl_wait();
    const i64 first_row = minimum(lengths.first_row(), lengths.rows);
    i64 row = lengths.first_row();
    i64 listed = 0;
#pragma unroll 1
    for (i64 first = 0; first < lengths.count; first += kThreads) {
      i64 bounds[2];
      row = lengths.template scan<kThreads, 1>(bounds, first, row);
      const i64 top = minimum(bounds[0], lengths.rows);
      const i64 bottom = minimum(bounds[1], lengths.rows);
      sync_block();
      const auto before = prefix_in_block<kThreads>(add<i64>, list.tiles_down(bottom - top));
      sync_block();
      write({first + thread_index(), top, bottom, listed + before.before});
      listed += before.total;
    }
    if (thread_index() > 0) return;

    const i64 with_leading = write({0, 0, first_row, listed});
    const i64 all = write({0, minimum(row, lengths.rows), lengths.rows, with_leading});
    if (block_index() > 0) return;
    list.write_counts({listed, all});
    lengths.check_end(row);
  }

  // Cuts all of a segment's rows into raster groups. Returns the number of the next row of tiles.
  KILN_DEVICE i64 write(const RasterGroup& whole) const {
    const i64 down = list.tiles_down(whole.bottom - whole.top);
#pragma unroll 1
    for (i64 i = block_index(); i < down; i += blocks) {
      const i64 skipped = list.group_height.divide(i) * list.group_height.value;
      list.write(whole.first + i, {whole.segment, whole.top + skipped * list.height.value, whole.bottom,
                                   whole.first + skipped});
    }
    return whole.first + down;
  }
};

}  // namespace kiln
