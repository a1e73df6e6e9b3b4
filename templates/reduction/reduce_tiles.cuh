// Reduces each tile of a matrix along its rows, its columns or both, and leaves the totals for later kernels
// to finish.
//
// A warp reads patches of 8 rows by 16 columns. Those fill whole sectors whether an input lies by rows or by
// columns, so nothing is staged. The block's warps sit side by side, and each walks down the tile.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/reducers.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

template <class Config>
struct ReduceTiles {
  using Index = typename Config::Index;
  using RowReducer = typename Config::RowReducer;
  using ColumnReducer = typename Config::ColumnReducer;
  using RowTotal = typename RowReducer::State;
  using ColumnTotal = typename ColumnReducer::State;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kLanesAcross = 4;
  static constexpr int kLanesDown = kWarpSize / kLanesAcross;
  static constexpr int kRows = Config::kTileHeight / kLanesDown;  // Of one thread, as is the next.
  static constexpr int kColumns = Config::kTileWidth * kLanesDown / kThreads;

  Space<Index, 2> tiles;
  i64 rows, columns;
  typename Config::Source source;        // Its terms are pairs: the row's and the column's.
  Tensor<RowTotal, 2> row_totals;        // By (tile across, row).
  Tensor<ColumnTotal, 2> column_totals;  // By (tile down, column).

  KILN_DEVICE void run() const {
    const auto tile = tiles.locate(block_index());
    const int lane = thread_index() % kWarpSize;
    const int across = thread_index() / kWarpSize * kLanesAcross + lane % kLanesAcross;
    const Index row = tile.axis[0] * Config::kTileHeight + lane / kLanesAcross;
    const Index column = tile.axis[1] * Config::kTileWidth + across * kColumns;
    RowTotal of_rows[kRows];
    ColumnTotal of_columns[kColumns];
#pragma unroll
    for (RowTotal& total : of_rows) total = RowReducer().identity();
#pragma unroll
    for (ColumnTotal& total : of_columns) total = ColumnReducer().identity();
    pdl_wait();
#pragma unroll
    for (int first = 0; first < kRows; first += kUnroll) fold_batch(first, row, column, of_rows, of_columns);

    if constexpr (Config::kOfColumns) {
      merge(ColumnReducer(), of_columns, {kLanesDown, 2});
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const bool is_own = lane < kLanesAcross && column + i < Index(columns);
        store(column_totals, {{{tile.axis[0], column + i}}, is_own}, of_columns[i]);
      }
    }
    if constexpr (Config::kOfRows) {
      merge(RowReducer(), of_rows, {kLanesAcross, 0});
      merge(RowReducer(), of_rows, {kThreads / kWarpSize, kWarpBits});
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Index own = row + i * kLanesDown;
        store(row_totals, {{{tile.axis[1], own}}, across == 0 && own < Index(rows)}, of_rows[i]);
      }
    }
  }

  // Beyond the edge a thread reads the edge again, and leaves those terms out.
  KILN_DEVICE void fold_batch(int first, Index row, Index column, RowTotal (&of_rows)[kRows],
                              ColumnTotal (&of_columns)[kColumns]) const {
    typename Config::Source::template Inputs<kWidth> inputs[kUnroll][kColumns / kWidth];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
#pragma unroll
      for (int i = 0; i < kColumns; i += kWidth) {
        const Coord<Index, 2> at = {minimum<Index>(row + (first + u) * kLanesDown, rows - 1),
                                    minimum<Index>(column + i, columns - kWidth)};
        inputs[u][i / kWidth] = source.template load<kWidth>(at);
      }
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const auto terms = source.apply(inputs[u][i / kWidth], i % kWidth);
        const bool exists =
            row + (first + u) * kLanesDown < Index(rows) && column + i / kWidth * kWidth < Index(columns);
        RowTotal& of_row = of_rows[first + u];
        of_row = exists ? RowReducer()(of_row, terms.first) : of_row;
        of_columns[i] = exists ? ColumnReducer()(of_columns[i], terms.second) : of_columns[i];
      }
    }
  }

  template <class Reducer, class T, int N>
  KILN_DEVICE static void merge(Reducer reducer, T (&totals)[N], Lanes lanes) {
    __shared__ T exchange[kThreads * N];
    reduce_across_lanes<kThreads>(reducer, totals, lanes, exchange, 1);
  }

  template <class T>
  KILN_DEVICE static void store(const Tensor<T, 2>& to, GuardedCoord<Index, 2> at, T total) {
    const T values[] = {total};
    to.store(at, values);
  }
};

}  // namespace kiln
