// The last blocks of a split reduction. They merge the states that the others send, always in the same
// order, and store the results.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/mailbox.cuh"
#include "reduction/row_groups.cuh"

namespace kiln {

template <class Config>
struct ReduceSplits {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using State = typename Reducer::State;
  static constexpr int kUnroll = Config::kStatesAtOnce;

  // A group takes one result, and an item is one split of one part.
  struct Merging {
    using Index = typename Config::Index;
    static constexpr int kThreads = Config::kThreads;
    static constexpr int kKeptRank = Config::kResultRank;
    static constexpr int kReducedRank = 2;
    static constexpr int kWidth = 1;
    static constexpr int kGroupsPerThread = 1;
    static constexpr int kExchangeBytes = kThreads * sizeof(State);
    static constexpr bool kByColumns = true;
    static constexpr bool kAlone = false;
    static constexpr bool kInCluster = false;
    static constexpr bool kIsSplit = false;
  };

  i64 first_block;
  i64 row_stride;  // What `slots` moves by from one row of the reading blocks to the next.
  RowGroups<Merging> groups;
  Mailbox<State> mailbox;
  Positions<Index, 2 + Config::kResultRank> slots;  // By (part, split, kept axes).
  Epilogue<Config> epilogue;                        // Indexed by the kept axes.

  KILN_DEVICE void send(Index split, Index row, State state) const {
    mailbox.send(split * Index(slots.strides[1]) + row * Index(row_stride), state);
  }

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const RowThread<Merging> self(groups, block_index() - int(first_block));
    State total[1] = {reducer.identity()};
    pdl_wait();

#pragma unroll 1
    for (Index first = self.lane; first < groups.items.size(); first += self.lanes * kUnroll) {
      Index slot[kUnroll];
      bool is_own[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        const Index item = first + u * self.lanes;
        is_own[u] = self.is_active[0] && item < groups.items.size();
        slot[u] = slots.template load<1>(self.at(0, groups.items.locate(is_own[u] ? item : first)))[0];
      }
      State states[kUnroll];
      if (!mailbox.receive(slot, is_own, states)) break;
      const auto state = [&](int u) { return is_own[u] ? states[u] : reducer.identity(); };
      total[0] = reducer(total[0], merge_pairwise<kUnroll>(reducer, state));
    }
    self.template merge<0>(reducer, total, 1);

    const decltype(reducer.finalize(total[0])) result[1] = {reducer.finalize(total[0])};
    if (self.is_active[0] && self.lane == 0) epilogue.store(self.kept[0], result);
  }
};

}  // namespace kiln
