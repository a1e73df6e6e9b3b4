// Pointwise work whose inputs broadcast against each other, as in an outer product. A thread takes one chunk
// from each of kUnroll rows, and so loads once what all rows share.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <class Config>
struct Outer {
  using Index = typename Config::Index;
  using Formula = typename Config::Formula;
  using At = Coord<Index, Config::kRank>;
  enum : int { kWidth = Config::kWidth, kUnroll = Config::kUnroll, kRowAxis = Config::kRank - 2 };

  // It has the first of each thread's rows. Their count is a multiple of kWidth, so rows that lie that far
  // apart are aligned alike.
  Space<Index, Config::kRank, kWidth> space;
  i64 rows;
  Formula formula;

  KILN_DEVICE void run() const {
    const Index chunk = Index(block_index()) * Config::kThreads + thread_index();
    At at = space.locate(chunk);
    const auto number = Index(wrapping(at.last()) / kWidth);
    at.last() = 0;
    Cut<Index, kWidth> cut = {0, number + 1, 0};
    if constexpr (Config::kPeels) cut = formula.out0.template cut<kWidth>(at, Index(space.row_length));
    pdl_wait();
    if (chunk >= space.size()) return;

    at.last() = cut.head + number * kWidth;
    if (number < cut.chunks) store_rows<kWidth>(at);
    if constexpr (Config::kPeels) {
      at.last() = cut.edge(number);
      if (number < cut.edges) store_rows<1>(at);
    }
  }

  template <int Width>
  KILN_DEVICE void store_rows(At first) const {
    GuardedCoord<Index, Config::kRank> at[kUnroll];
    typename Formula::template Inputs<Width> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const Index row = first.axis[kRowAxis] + u * Index(space.extents[kRowAxis].value);
      at[u] = {first, u == 0 || row < Index(rows)};
      if (at[u].exists) at[u].axis[kRowAxis] = row;
      inputs[u] = formula.template load<Width>(at[u]);
    }
    fence_loads();
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) formula.store(at[u], inputs[u]);
  }
};

}  // namespace kiln
