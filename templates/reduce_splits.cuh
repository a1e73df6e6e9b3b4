// The last blocks of a split reduction. They merge the states that the others send, always in the same
// order, and store the results.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/post.cuh"
#include "prelude/teams.cuh"

namespace kiln {

template <class Config>
struct ReduceSplits {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using State = typename Reducer::State;
  static constexpr int kUnroll = Config::kStatesAtOnce;

  // A team takes one result, and a step is one split of one part.
  struct Merging {
    using Index = typename Config::Index;
    static constexpr int kThreads = Config::kThreads;
    static constexpr int kKeptRank = Config::kResultRank;
    static constexpr int kReducedRank = 2;
    static constexpr int kWidth = 1;
    static constexpr int kTeams = 1;
    static constexpr int kExchangeBytes = kThreads * sizeof(State);
    static constexpr bool kByColumns = true;
    static constexpr bool kAlone = false;
    static constexpr bool kInCluster = false;
    static constexpr bool kIsSplit = false;
  };

  i64 first_block;
  i64 row_stride;  // What `boxes` moves by from one row of the reading blocks to the next.
  Teams<Merging> teams;
  Post<State> post;
  Positions<Index, 2 + Config::kResultRank> boxes;  // By (part, split, kept axes).
  Epilogue<Config> epilogue;                        // Indexed by the kept axes.

  KILN_DEVICE void send(Index split, Index row, State state) const {
    post.send(split * Index(boxes.strides[1]) + row * Index(row_stride), state);
  }

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const Member<Merging> self(teams, block_index() - int(first_block));
    State total[1] = {reducer.identity()};
    wait_for_previous_kernel();

#pragma unroll 1
    for (Index first = self.lane; first < teams.steps.size(); first += self.lanes * kUnroll) {
      Index box[kUnroll];
      bool is_own[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        const Index step = first + u * self.lanes;
        is_own[u] = self.is_active[0] && step < teams.steps.size();
        box[u] = boxes.template load<1>(self.at(0, teams.steps.locate(is_own[u] ? step : first)))[0];
      }
      State states[kUnroll];
      if (!post.receive(box, is_own, states)) break;
      const auto state = [&](int u) { return is_own[u] ? states[u] : reducer.identity(); };
      total[0] = reducer(total[0], merge_pairwise<kUnroll>(reducer, state));
    }
    self.template merge<0>(reducer, total, 1);

    const decltype(reducer.finish(total[0])) result[1] = {reducer.finish(total[0])};
    if (self.is_active[0] && self.lane == 0) epilogue.store(self.kept[0], result);
  }
};

}  // namespace kiln
