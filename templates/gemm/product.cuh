// What the matrix product kernels share: the shape, its tiles, and the epilogue.
#pragma once

#include "gemm/block_scales.cuh"
#include "gemm/grouped_tile_scheduler.cuh"
#include "prelude/epilogue.cuh"
#include "prelude/tile_scheduler.cuh"

namespace kiln {

template <class Config>
struct Product {
  using Scheduler = typename Config::Scheduler;
  using Tile = typename Scheduler::Tile;

  // The batch axis is then the segment, along which only B moves. Finding a tile reads global memory.
  static constexpr bool kIsBySegments = is_same<Scheduler, GroupedTileScheduler>;

  using Accumulator = typename Config::Accumulator;

  // In a product of pairs, half of a tile comes from each of two matrices, and each result has a part from
  // both.
  static constexpr int kParts = Config::kPartsOfA * Config::kPartsOfB;

  // A chunk of neighbouring results.
  template <int N>
  struct Results {
    Accumulator parts[kParts][N];

    template <class At, class Inputs>
    KILN_DEVICE void store(const typename Config::EpilogueFormula& formula, At at,
                           const Inputs& inputs) const {
      if constexpr (kParts == 1) {
        formula.store(at, inputs, parts[0]);
      } else {
        Pair<Accumulator, Accumulator> pairs[N];
#pragma unroll
        for (int i = 0; i < N; ++i) pairs[i] = {parts[0][i], parts[1][i]};
        formula.store(at, inputs, pairs);
      }
    }
  };

  Scheduler tiles;
  i64 m, n, k;
  i64 stretch;  // Of K, where the first batch axis counts such stretches. The last may be short.
  typename Choose<Config::kIsScaled, ProductScales<Config>, Unscaled>::Type scales;
  Epilogue<Config> epilogue;  // Indexed by (batch axes, m, n).

  KILN_DEVICE i64 first_k(const Tile& tile) const {
    return Config::kHasStretches ? tile.batch.axis[0] * stretch : 0;
  }
  KILN_DEVICE i64 length_of_k(const Tile& tile) const {
    return Config::kHasStretches ? minimum(stretch, k - first_k(tile)) : k;
  }

  KILN_DEVICE static i64 segment_of(const Tile& tile) { return kIsBySegments ? tile.batch.axis[0] : 0; }

  // See ThreadScales.
  template <int Rows, int Columns, int BlockK, class FirstRowOf>
  KILN_DEVICE auto thread_scales(const Tile& tile, FirstRowOf first_row_of, int first_column,
                                 i64 skipped_k) const {
    if constexpr (Config::kIsScaled) {
      return ThreadScales<Config, Rows, Columns, BlockK>(*this, tile, first_row_of, first_column,
                                                         first_k(tile) + skipped_k);
    } else {
      return Unscaled();
    }
  }

  // The rows from here on are not the tile's to write.
  KILN_DEVICE i64 bottom(const Tile& tile) const {
    if constexpr (kIsBySegments) {
      return tile.bottom;
    } else {
      return m;
    }
  }
};

// The part of one operand that a tile needs. Code that serves both operands says "mn" for an index along M in
// A, or along N in B.
template <class T>
struct Panel {
  const T* data;
  i64 mn_stride;
  i64 k_stride;
  int mn_count;
  i64 k_count;
};

// A product with a block for each tile, whose threads fetch the operands themselves.
template <class Config>
struct StridedProduct : Product<Config> {
  using Results = typename Product<Config>::template Results<Config::kWidth>;
  template <class T>
  using Operand = Tensor<T, Config::kBatchRank + 2>;
  using Tile = typename Product<Config>::Tile;
  static constexpr int kTileM = Config::kTileM;
  static constexpr int kTileN = Config::kTileN / Config::kPartsOfB;

  Operand<typename Config::ElementA> a;                     // Indexed by (batch axes, m, k).
  Operand<typename Config::ElementB> b[Config::kPartsOfB];  // Indexed by (batch axes, n, k).

  // A product by segments has blocks enough for any lengths, and those that are left over leave at once.
  KILN_DEVICE bool has_tile() const {
    if constexpr (Product<Config>::kIsBySegments) {
      pdl_wait();
      return block_index() < this->tiles.size();
    }
    return true;
  }

  KILN_DEVICE Tile this_tile() const { return this->tiles.locate(block_index()); }
  KILN_DEVICE i64 k_count() const {
    return this->tiles.is_spare(block_index()) ? 0 : this->length_of_k(this_tile());
  }

  // Writes kWidth neighbouring results, starting at (row, column) within the tile. kWidth divides n.
  KILN_DEVICE void store(const Tile& tile, int row, int column, const Results& results) const {
    const Coord<i64, 2> at = {tile.row + row, tile.column + column};
    if (at.axis[0] < this->bottom(tile) && at.axis[1] < this->n) {
      const auto& formula = this->epilogue.formula;
      results.store(formula, join(tile.batch, at),
                    formula.template load<Config::kWidth>(join(tile.batch, at)));
    }
  }

  KILN_DEVICE auto panel_of_a(const Tile& tile) const {
    return panel(a, tile, tile.row, minimum<i64>(this->bottom(tile) - tile.row, kTileM));
  }

  KILN_DEVICE auto panel_of_b(const Tile& tile, int part = 0) const {
    return panel(b[part], tile, tile.column, minimum<i64>(this->n - tile.column, kTileN));
  }

  template <class T>
  KILN_DEVICE Panel<T> panel(const Operand<T>& operand, const Tile& tile, i64 first_mn, i64 mn_count) const {
    return {operand.address(join(tile.batch, Coord<i64, 2>{first_mn, this->first_k(tile)})),
            operand.strides[Config::kBatchRank], operand.strides[Config::kBatchRank + 1], int(mn_count),
            k_count()};
  }
};

}  // namespace kiln
