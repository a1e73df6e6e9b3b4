// output = formula(inputs), over any strides. Each thread takes kUnroll chunks, a block's width apart.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <class Config>
struct Elementwise {
  using Index = typename Config::Index;
  using Formula = typename Config::Formula;
  using Element = typename Config::Output::Element;
  using At = Coord<Index, Config::kRank>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;

  Space<Index, Config::kRank, kWidth> space;
  Formula formula;
  typename Config::Output output;

  KILN_DEVICE void run() const {
    const Index first = Index(block_index()) * (kThreads * kUnroll) + thread_index();
    At at[kUnroll];
    bool whole[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      at[u] = space.locate(first + u * kThreads);
      whole[u] = first + u * kThreads < space.size() && space.is_whole(at[u]);
    }
    wait_for_previous_kernel();

    // Bandwidth comes from loads in flight, so all are issued before the first is used.
    typename Formula::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (whole[u]) inputs[u] = formula.template load<kWidth>(at[u]);
    }
    bool all_whole = true;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (whole[u]) compute_and_store<kWidth>(at[u], inputs[u]);
      all_whole &= whole[u];
    }
    if (kWidth > 1 && !all_whole) finish_row_ends(first);
  }

  template <int N, class Inputs>
  KILN_DEVICE void compute_and_store(At at, const Inputs& inputs) const {
    Element values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = convert<Element>(formula.apply(inputs, i));
    output.store(at, values);
  }

  KILN_DEVICE void finish_row_ends(Index first) const {
#pragma unroll 1
    for (int u = 0; u < kUnroll && first + u * kThreads < space.size(); ++u) {
      At at = space.locate(first + u * kThreads);
      if (space.is_whole(at)) continue;
#pragma unroll 1
      for (; at.last() < Index(space.row_length); ++at.last()) {
        compute_and_store<1>(at, formula.template load<1>(at));
      }
    }
  }
};

}  // namespace kiln
