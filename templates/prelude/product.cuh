// What the matrix product kernels share: their arguments, the order of tiles, and how a tile is written.
#pragma once

#include "prelude/epilogue.cuh"

namespace kiln {

// The lines of one operand that a tile needs. A line is a row of A or a column of B, and runs along K.
template <class T>
struct Panel {
  const T* data;
  i64 line_stride;
  i64 k_stride;
  int lines;
  i64 depth;
};

template <class Config>
struct Product {
  using Element = typename Config::Element;
  using Operand = Tensor<Element, Config::kBatchRank + 2>;
  static constexpr int kTileM = Config::kTileM;
  static constexpr int kTileN = Config::kTileN;

  Space<i64, Config::kBatchRank> batches;
  i64 m, n, k;
  Operand a;                  // Indexed by (batch axes, m, k).
  Operand b;                  // Indexed by (batch axes, n, k).
  Epilogue<Config> epilogue;  // Indexed by (batch axes, m, n).

  struct Tile {
    Coord<i64, Config::kBatchRank> batch;
    i64 row, column;
  };

  // Tiles go down a band of rows before they go across, so that the blocks that run together cover a
  // near-square patch and find most of their operands in L2.
  KILN_DEVICE Tile this_tile() const {
    constexpr u32 kBand = 16;
    const u32 down = (m + kTileM - 1) / kTileM;
    const u32 across = (n + kTileN - 1) / kTileN;
    const u32 index = u32(block_index()) % (down * across);
    const u32 band_start = index / across / kBand * kBand;
    const u32 band_height = minimum(down - band_start, kBand);
    const u32 in_band = index - band_start * across;
    return {batches.locate(u32(block_index()) / (down * across)),
            i64(band_start + in_band % band_height) * kTileM, i64(in_band / band_height) * kTileN};
  }

  KILN_DEVICE Panel<Element> panel_of_a(const Tile& tile) const {
    return panel(a, tile, tile.row, minimum<i64>(m - tile.row, kTileM));
  }

  KILN_DEVICE Panel<Element> panel_of_b(const Tile& tile) const {
    return panel(b, tile, tile.column, minimum<i64>(n - tile.column, kTileN));
  }

  KILN_DEVICE Panel<Element> panel(const Operand& operand, const Tile& tile, i64 first_line,
                                   i64 lines) const {
    return {operand.address(join(tile.batch, Coord<i64, 2>{first_line, 0})),
            operand.strides[Config::kBatchRank], operand.strides[Config::kBatchRank + 1], int(lines), k};
  }

  // Writes kWidth neighbouring results, starting at (row, column) within the tile. kWidth divides n.
  template <class Sum>
  KILN_DEVICE void store(const Tile& tile, int row, int column, const Sum (&sums)[Config::kWidth]) const {
    const Coord<i64, 2> at = {tile.row + row, tile.column + column};
    if (at.axis[0] < m && at.axis[1] < n) epilogue.store(join(tile.batch, at), sums);
  }
};

}  // namespace kiln
