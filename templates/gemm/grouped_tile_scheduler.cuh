// The tile scheduler of a product by segments (a grouped GEMM). It visits segment after segment, each in
// raster groups like those of tile_scheduler.cuh. A tile starts at any row, and belongs to one segment.
//
// Only the device knows the lengths, so list_tiles.cuh first lists the raster group of each row of tiles. The
// spare rows come last. Their tiles multiply nothing, and give the epilogue zeros.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

struct RasterGroup {
  i64 segment;
  i64 top, bottom;  // The group's first row, and the end of its segment.
  i64 first;        // The number of its first row of tiles.
};

struct TileList {
  // Of rows of tiles.
  struct Counts {
    i64 in_segments, all;
  };

  Word<16>* words;       // The counts, and then the raster groups.
  Divisor height;        // Of a tile, in rows.
  Divisor group_height;  // In tiles, at most.

  KILN_DEVICE i64 tiles_down(i64 rows) const { return height.divide(rows + height.value - 1); }

  KILN_DEVICE Counts counts() const { return bits_as<Counts>(load_global<16>(words)); }
  KILN_DEVICE void write_counts(Counts counts) const { store_global(words, bits_as<Word<16>>(counts)); }

  KILN_DEVICE RasterGroup operator[](i64 number) const {
    const Word<16> halves[2] = {load_global<16>(words + 2 * number + 2),
                                load_global<16>(words + 2 * number + 3)};
    return bits_as<RasterGroup>(halves);
  }

  KILN_DEVICE void write(i64 number, RasterGroup group) const {
    for (int i = 0; i < 2; ++i) store_global(words + 2 * number + 2 + i, bits_as<Word<16>>(group, i));
  }
};

struct GroupedTileScheduler {
  struct Tile {
    Coord<i64, 1> batch;
    i64 row, column;
    i64 bottom;
  };

  TileList list;
  i64 width;
  Divisor across;

  KILN_DEVICE i64 size() const { return list.counts().all * across.value; }
  KILN_DEVICE bool is_spare(i64 index) const { return index >= list.counts().in_segments * across.value; }

  KILN_DEVICE Tile locate(i64 index) const {
    if (index >= size()) return {};
    const RasterGroup group = list[across.divide(index)];
    const u32 rows = u32(minimum(list.tiles_down(group.bottom - group.top), list.group_height.value));
    const u32 in_group = u32(index - group.first * across.value);
    return {{group.segment},
            group.top + in_group % rows * list.height.value,
            in_group / rows * width,
            group.bottom};
  }
};

}  // namespace kiln
