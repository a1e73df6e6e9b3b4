// An epilogue that reduces rows, straight from the accumulators of the tensor cores. It leaves the reducer's
// state for each strip of 64 columns, and a later launch merges those.
#pragma once

#include "gemm/product.cuh"
#include "prelude/block_reduce.cuh"
#include "prelude/reducers.cuh"

namespace kiln {

constexpr int kStripWidth = 64;

// A lane's share of 16 rows by 64 columns, as mma.sync and wgmma lay it out. Four lanes share two rows that
// lie 8 apart, and take turns by pairs of columns.
template <class T>
struct Strip {
  T values[kStripWidth / 8][2][2];  // By (pair, row, column of the pair).
};

// `at` is the lane's first column. Beyond the edge the accumulators hold anything, so its first term stands
// in.
template <bool IsWhole, class Config, class T>
KILN_DEVICE auto fold_strip_row(const Product<Config>& product, Coord<i64, Config::kBatchRank + 2> at,
                                const Strip<T>& strip, int row) {
  using Reducer = typename Config::Reducer;
  const auto& formula = product.epilogue.formula;
  const int first = int(at.last());
  Terms<typename Reducer::Term, kStripWidth / 4, 1, true> terms;
#pragma unroll
  for (int i = 0; i < kStripWidth / 4; ++i) {
    const int column = first + i / 2 * 8 + i % 2;
    terms.has_item[i] = IsWhole || column < int(product.n);
    at.last() = terms.has_item[i] ? column : 0;
    terms.values[i] = formula.apply(formula.template load<1>(at), 0, &strip.values[i / 2][row][i % 2]);
    if (!terms.has_item[i]) terms.values[i] = terms.values[0];
  }
  return terms.has_item[0] ? Reducer().fold(Reducer().identity(), terms) : Reducer().identity();
}

// The strip starts at (top, left) within the tile. The formula's output takes the states, by (batch axes, m,
// strip).
template <class Config, class T>
KILN_DEVICE void reduce_strip(const Product<Config>& product, const typename Product<Config>::Tile& tile,
                              int top, int left, const Strip<T>& strip) {
  using Reducer = typename Config::Reducer;
  const int lane = thread_index() % kWarpSize;
  const int column = int(tile.column) + left;
  if (column >= int(product.n)) return;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = int(tile.row) + top + half * 8 + lane / 4;
    const auto at = join(tile.batch, Coord<i64, 2>{minimum(row, int(product.m) - 1), column + lane % 4 * 2});
    auto state = column + kStripWidth <= int(product.n) ? fold_strip_row<true>(product, at, strip, half)
                                                        : fold_strip_row<false>(product, at, strip, half);
    state = Reducer()(state, exchange_in_warp(state, 1));
    state = Reducer()(state, exchange_in_warp(state, 2));
    typename Config::Carrier carrier[1] = {};
    memcpy(carrier, &state, sizeof(state));
    const GuardedCoord<i64, Config::kBatchRank + 2> to = {
        join(tile.batch, Coord<i64, 2>{row, column / kStripWidth}), lane % 4 == 0 && row < int(product.m)};
    product.epilogue.formula.out0.store(to, carrier);
  }
}

}  // namespace kiln
