// The scales of a product of fp8 blocks. Kernels on the tensor cores apply them where they promote a K
// block's sums.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

struct BlockScales {
  Tensor<f32, 3> values;  // [segment, block along M or N, block along K]
  i64 first;              // The operand's first row, or column, among those that they cover.
  Divisor block_mn, block_k;

  KILN_DEVICE i64 offset_of(i64 segment, i64 mn) const {
    return values.offset(Coord<i64, 3>{segment, block_mn.divide(first + mn), 0});
  }

  KILN_DEVICE f32 load(i64 offset, i64 k) const {
    return bits_as<f32>(load_global<4>(values.data + block_k.divide(k) * values.strides[2] + offset));
  }
};

template <class Config>
struct ProductScales {
  BlockScales a[Config::kPartsOfA], b[Config::kPartsOfB];
};

// Those of one thread's accumulators in a tile, for one K block of `BlockK` after another. The thread has
// `Rows` rows, and its warp `Columns` columns that follow each other. kColumnsPerScale of those share a
// scale, unless each has its own.
//
// Loads of so many rows would take L1's time from the tensor cores. The lanes of a quad have the same rows,
// so each loads for one of four K blocks, well before those come.
template <class Config, int Rows, int Columns, int BlockK>
class ThreadScales {
  static constexpr bool kByColumns = Config::kColumnsPerScale == 1;
  static constexpr int kStrips = kByColumns ? 1 : Columns / Config::kColumnsPerScale;
  static constexpr int kColumnScales = kByColumns ? Columns / 4 : kStrips;
  static constexpr int kRowsPerPart = Config::kTileM / Config::kPartsOfA;
  static constexpr int kColumnsPerPart = Config::kTileN / Config::kPartsOfB;

 public:
  struct Factors {
    f32 rows[Rows][kStrips];  // Times the strip's scale, unless each column has its own.
    f32 columns[kColumnScales];

    // For accumulator i of a fragment, which has the thread's rows `upper` and `upper + 1`.
    KILN_DEVICE f32 of(int upper, int i) const {
      const auto& row = rows[upper + i / 2 % 2];
      return kByColumns ? row[0] * columns[i / 4 * 2 + i % 2] : row[i / 4 * 8 / Config::kColumnsPerScale];
    }
  };

  // `first_row_of` gives the first of the warp's 16 rows in each fragment, within the tile.
  template <class Product, class Tile, class FirstRowOf>
  KILN_DEVICE ThreadScales(const Product& product, const Tile& tile, FirstRowOf first_row_of,
                           int first_column, i64 first_k)
      : k_(first_k), last_k_(product.k - 1) {
    const int lane = thread_index() % 32;
    const i64 segment = product.segment_of(tile);
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const u32 row = first_row_of(i / 2) + i % 2 * 8 + lane / 4;
      rows_[i] = place(product.scales.a, row / kRowsPerPart, segment,
                       minimum<i64>(tile.row + row % kRowsPerPart, product.m - 1));
    }
#pragma unroll
    for (int i = 0; i < kColumnScales; ++i) {
      const u32 column =
          first_column + (kByColumns ? i / 2 * 8 + lane % 4 * 2 + i % 2 : i * Config::kColumnsPerScale);
      columns_[i] = place(product.scales.b, column / kColumnsPerPart, segment,
                          minimum<i64>(tile.column + column % kColumnsPerPart, product.n - 1));
    }
    load_ahead(first_k);
  }

  // The whole warp calls this for each K block.
  KILN_DEVICE Factors next() {
    if (turn_ == 0) {
#pragma unroll
      for (int i = 0; i < Rows * kStrips; ++i) {
        held_[i] = ahead_[i / kStrips] * (kByColumns ? 1 : ahead_[Rows + i % kStrips]);
      }
      load_ahead(k_ + 4 * BlockK);
    }
    Factors factors;
#pragma unroll
    for (int i = 0; i < Rows * kStrips; ++i) {
      factors.rows[i / kStrips][i % kStrips] =
          bits_as<f32>(shuffle_xor(bits_as<u32>(held_[i]), thread_index() % 4 ^ turn_));
    }
    if constexpr (kByColumns) {
#pragma unroll
      for (int i = 0; i < kColumnScales; ++i) factors.columns[i] = columns_[i].load(k_);
    }
    k_ += BlockK;
    turn_ = (turn_ + 1) & 3;
    return factors;
  }

 private:
  struct Place {
    const BlockScales* scales;
    int offset;

    KILN_DEVICE f32 load(i64 k) const { return scales->load(offset, k); }
  };

  KILN_DEVICE void load_ahead(i64 first_k) {
    const i64 k = minimum(first_k + thread_index() % 4 * BlockK, last_k_);
#pragma unroll
    for (int i = 0; i < Rows + (kByColumns ? 0 : kStrips); ++i) {
      ahead_[i] = (i < Rows ? rows_[i] : columns_[i - Rows]).load(k);
    }
  }

  template <int Parts>
  KILN_DEVICE static Place place(const BlockScales (&parts)[Parts], int part, i64 segment, i64 mn) {
    const BlockScales& scales = parts[Parts > 1 ? part : 0];
    return {&scales, int(scales.offset_of(segment, mn))};
  }

  Place rows_[Rows], columns_[kColumnScales];
  f32 ahead_[Rows + kStrips], held_[Rows * kStrips];
  i64 k_;
  const i64 last_k_;
  int turn_ = 0;
};

// In the place of both, in a product that has none.
struct Unscaled {
  i64 unused;

  struct Factors {
    KILN_DEVICE f32 of(int /*upper*/, int /*i*/) const { return 1; }
  };

  KILN_DEVICE Factors next() const { return {}; }
};

}  // namespace kiln
