// What the products of up to 8 rows of halves share. They are bound by reading B. Each block first works out
// all of A in shared memory, so a norm or an activation before the product needs no launch.
//
// The operands are swapped: a tile is 16 rows of B, which are the first operand of mma.sync.
#pragma once

#include "gemm/prologue.cuh"

namespace kiln {

template <class Config>
struct FewRows {
  using Column = Coord<int, Config::kRankN>;
  using Inputs = typename Config::EpilogueFormula::template Inputs<1>;
  static constexpr int kParts = Config::kPartsOfB;

  // In a product of pairs, the lower 8 rows of a tile come from the second B.
  static constexpr int kTileN = 16 / kParts;

  Prologue<Config> prologue;
  i64 blocks;
  Space<int, Config::kRankM> rows;  // The epilogue is indexed by these two.
  Space<int, Config::kRankN> columns;
  Tensor<typename Config::ElementB, Config::kRankN + 1, 16> b[kParts];  // Indexed by the columns, and k.
  typename Config::EpilogueFormula epilogue;

  // A block goes along K, and then on to its next tile.
  struct Place {
    int column, k;
  };

  KILN_DEVICE static Place first_place() { return {block_index() * kTileN, 0}; }
  KILN_DEVICE int k() const { return int(prologue.k); }
  KILN_DEVICE bool has(Place place) const { return place.column < columns.size(); }

  KILN_DEVICE Place after(Place place, int step) const {
    if (place.k + step < k()) return {place.column, place.k + step};
    return {place.column + int(blocks) * kTileN, 0};
  }

  // Of the tile's row `within`. Those beyond the edge repeat the last.
  KILN_DEVICE Column column_of(Place place, int within) const {
    return columns.locate(minimum(place.column + within % kTileN, columns.size() - 1));
  }

  // A thread finishes one result of each tile.
  KILN_DEVICE static int own_row() { return thread_index() / kTileN; }
  KILN_DEVICE static int own_column() { return thread_index() % kTileN; }

  KILN_DEVICE bool has_result(Place place) const {
    return own_row() < rows.size() && place.column + own_column() < columns.size();
  }

  KILN_DEVICE auto result_in(Place place) const {
    return join(rows.locate(own_row()), columns.locate(place.column + own_column()));
  }

  // Kernels call this as a tile begins, so that nothing waits at its end.
  KILN_DEVICE Inputs load_inputs(Place place) const {
    return has_result(place) ? epilogue.template load<1>(result_in(place)) : Inputs{};
  }

  // The whole block calls this. It adds up the accumulators of the first `Warps` in a fixed order, and clears
  // them.
  template <int Warps>
  KILN_DEVICE void finish_tile(f32 (&accumulators)[4], Place place, const Inputs& inputs) const {
    __shared__ f32 sums[Warps][8][16];  // [warp, row of A, row of B]
    sync_block();
    const int warp = thread_index() / kWarpSize;
    const int lane = thread_index() % kWarpSize;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (warp < Warps) sums[warp][lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = accumulators[i];
      accumulators[i] = 0;
    }
    sync_block();
    if (!has_result(place)) return;
    const auto total = [&](int part) {
      return merge_pairwise<Warps>(
          Sum<f32>(), [&](int other) { return sums[other][own_row()][8 * part + own_column()]; });
    };
    if constexpr (kParts == 1) {
      const f32 result = total(0);
      epilogue.store(result_in(place), inputs, &result);
    } else {
      const Pair<f32, f32> result = {total(0), total(1)};
      epilogue.store(result_in(place), inputs, &result);
    }
  }
};

}  // namespace kiln
