// A reduction over any axes, which reads its input where it lies. If it is split, this leaves a state for
// each split of each row, and reduce_splits.cuh finishes the work.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/teams.cuh"

namespace kiln {

template <class Config>
struct Reduce {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using State = typename Reducer::State;
  using Self = Member<Config>;

  Teams<Config> teams;
  typename Config::Source source;

  // An epilogue, indexed by the kept axes, or else a pointer to states, indexed by (split, row).
  typename Config::Sink sink;

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const Self self(teams, source);
    const auto term = [&](const auto& inputs, int i, int) { return source.apply(inputs, i); };
    State totals[Self::kRows];
#pragma unroll
    for (State& total : totals) total = reducer.identity();
    prefetch_parameters(*this);
    wait_for_previous_kernel();

    const auto edge = self.load_edge(source);
    if constexpr (Config::kAlone) {
      self.fold(reducer, totals, self.template load<Config::kUnroll>(source, 0), term);
    } else {
#pragma unroll 1
      for (Index first = self.lane; first < self.cut.chunks; first += self.lanes * Config::kUnroll) {
        self.fold(reducer, totals, self.template load<Config::kUnroll>(source, first), term);
      }
    }
    if constexpr (Config::kPeels) self.fold(reducer, totals, edge, term);
    self.merge(reducer, totals, self.lane_in_block() == 0);

#pragma unroll
    for (int t = 0; t < Self::kTeams; ++t) {
      if (self.is_active[t] && self.lane_in_block() == 0) {
        store(self, t, totals + t * Self::kRowsPerTeam, sink);
      }
    }
  }

  KILN_DEVICE void store(const Self& self, int t, const State* totals, State* states) const {
    states += (i64(self.split) * teams.rows.size() + self.team[t]) * Self::kRowsPerTeam;
#pragma unroll
    for (int i = 0; i < Self::kRowsPerTeam; ++i) states[i] = totals[i];
  }

  template <class Finishing>
  KILN_DEVICE void store(const Self& self, int t, const State* totals,
                         const Epilogue<Finishing>& epilogue) const {
    decltype(Reducer().finish(*totals)) results[Self::kRowsPerTeam];
#pragma unroll
    for (int i = 0; i < Self::kRowsPerTeam; ++i) results[i] = Reducer().finish(totals[i]);
    epilogue.store(self.kept[t], results);
  }
};

}  // namespace kiln
