// Merges the states that the splits of reduce.cuh left, always in the same order, and stores the results.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/teams.cuh"

namespace kiln {

template <class Config>
struct ReduceSplits {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using State = typename Reducer::State;
  static constexpr int kUnroll = Config::kUnroll;

  Teams<Config> teams;  // A step is one part of one split.
  const State* split_states;
  Positions<Index, 2 + Config::kKeptRank> places;  // Of the states.
  Epilogue<Config> epilogue;                       // Indexed by the kept axes.

  template <int N>
  using Inputs = State;

  template <int N, class At>
  KILN_DEVICE State load(At at) const {
    return split_states[places.template load<1>(at)[0]];
  }

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const Member<Config> self(teams);
    State total[1] = {reducer.identity()};
    prefetch_parameters(*this);
    wait_for_previous_kernel();

#pragma unroll 1
    for (Index first = self.lane; first < teams.steps.size(); first += self.lanes * kUnroll) {
      const auto batch = self.template load<kUnroll>(*this, first);
      const auto state = [&](int u) { return batch.exists[u] ? batch.inputs[0][u] : reducer.identity(); };
      total[0] = reducer(total[0], merge_pairwise<kUnroll>(reducer, state));
    }
    self.merge(reducer, total, self.lane == 0);

    const decltype(reducer.finish(total[0])) result[1] = {reducer.finish(total[0])};
    if (self.is_active[0] && self.lane == 0) epilogue.store(self.kept[0], result);
  }
};

}  // namespace kiln
