// A reduction over any axes, which reads its input where it lies, and may store pointwise results of that
// input on its way. If it is split, a block sends on a state
// for each of its rows, and the launch ends with the blocks of reduce_splits.cuh.
#pragma once

#include "prelude/epilogue.cuh"
#include "reduction/reduce_splits.cuh"
#include "reduction/row_groups.cuh"

namespace kiln {

template <class Config>
struct Reduce {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using State = typename Reducer::State;
  using Self = RowThread<Config>;
  static constexpr int kUnroll = Config::kUnroll;

  RowGroups<Config> groups;
  typename Config::Source source;

  typename Config::Sink sink;  // An Epilogue, indexed by the kept axes, or ReduceSplits.

  struct TermOfSource {
    const typename Config::Source& source;

    template <class Inputs>
    KILN_DEVICE auto operator()(const Inputs& inputs, int i, int /*row*/) const {
      return source.apply(inputs, i);
    }
  };

  // What is left of a batch once its stores are made.
  struct Stored {
    template <int N>
    struct Inputs {
      typename Reducer::Term terms[N];
    };

    template <int N>
    KILN_DEVICE auto operator()(const Inputs<N>& inputs, int i, int /*row*/) const {
      return inputs.terms[i];
    }
  };

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    if constexpr (is_same<decltype(sink), ReduceSplits<Config>>) {
      if (block_index() >= int(sink.first_block)) return sink.run();
    }
    const Reducer reducer;
    const Self self(groups, block_index(), source);
    State totals[Self::kRows];
#pragma unroll
    for (State& total : totals) total = reducer.identity();
    // Blocks that waited beside these long-lived ones would crowd onto the few SMs with room.
    pdl_wait(/*launches_dependents=*/false);

    const auto edge = self.load_edge(source);
    if constexpr (Config::kAlone) {
      fold(self, totals, self.template load<kUnroll>(source, 0));
    } else if constexpr (Config::kLoadsAhead) {
      fold_while_loading(self, totals);
    } else {
#pragma unroll 1
      for (Index first = first_item(self); first < self.cut.chunks; first += stride(self)) {
        fold(self, totals, self.template load<kUnroll>(source, first));
      }
    }
    if constexpr (Config::kPeels) fold(self, totals, edge);
    pdl_launch_dependents();
    self.template merge<0>(reducer, totals, Config::kSharesEpilogues ? Self::kGroupsPerThread : 1);
    if constexpr (Config::kSharesEpilogues) {
      share_epilogues(self, totals);
    } else {
#pragma unroll
      for (int t = 0; t < Self::kGroupsPerThread; ++t) {
        if (self.is_active[t] && self.lane == 0) store(self, t, totals + t * Self::kRowsPerGroup, sink);
      }
    }
  }

  // Lane t finishes group t, so that the lanes run their groups' epilogues side by side.
  KILN_DEVICE void share_epilogues(const Self& self, const State (&totals)[Self::kRows]) const {
#pragma unroll 1
    for (int t = int(self.lane); t < Self::kGroupsPerThread; t += int(self.lanes)) {
      // An array that is indexed by a variable would leave the registers.
      State own[Self::kRowsPerGroup];
#pragma unroll
      for (int i = 0; i < Self::kRows; ++i) {
        if (i < Self::kRowsPerGroup || i / Self::kRowsPerGroup == t) own[i % Self::kRowsPerGroup] = totals[i];
      }
      const Index group = self.group[0] + t * (self.group[1] - self.group[0]);
      if (self.is_active[0] && group < groups.rows.size()) finish(groups.rows.locate(group), own, sink);
    }
  }

  // Splits take turns by whole batches, so that each reads long runs.
  KILN_DEVICE Index first_item(const Self& self) const {
    return self.split * self.lanes * kUnroll + self.lane;
  }
  KILN_DEVICE Index stride(const Self& self) const {
    return (Config::kIsSplit ? Index(groups.mapping.splits) : 1) * self.lanes * kUnroll;
  }

  // Where folding takes long, the memory would idle meanwhile.
  KILN_DEVICE void fold_while_loading(const Self& self, State (&totals)[Self::kRows]) const {
    Index first = first_item(self);
    if (first >= self.cut.chunks) return;
    auto batch = self.template load<kUnroll>(source, first);
#pragma unroll 1
    for (first += stride(self); first < self.cut.chunks; first += stride(self)) {
      const auto next = self.template load<kUnroll>(source, first);
      fold(self, totals, batch);
      batch = next;
    }
    fold(self, totals, batch);
  }

  template <int Unroll, int Width>
  KILN_DEVICE void fold(
      const Self& self, State (&totals)[Self::kRows],
      const typename Self::template Batch<typename Config::Source, Unroll, Width>& batch) const {
    if constexpr (Config::kDivides) fence_loads();
    if constexpr (Config::kStoresTerms) {
      typename Self::template Batch<Stored, Unroll, Width> stored;
#pragma unroll
      for (int u = 0; u < Unroll; ++u) {
        stored.exists[u] = batch.exists[u];
#pragma unroll
        for (int t = 0; t < Self::kGroupsPerThread; ++t) {
          source.store(self.guarded_at(t, batch, u), batch.inputs[t][u], stored.inputs[t][u].terms);
        }
      }
      self.fold(Reducer(), totals, stored, Stored());
    } else {
      self.fold(Reducer(), totals, batch, TermOfSource{source});
    }
  }

  template <class Merging>
  KILN_DEVICE void store(const Self& self, int t, const State* totals,
                         const ReduceSplits<Merging>& splits) const {
#pragma unroll
    for (int i = 0; i < Self::kRowsPerGroup; ++i) {
      splits.send(self.split, self.group[t] * Self::kRowsPerGroup + i, totals[i]);
    }
  }

  template <class Final>
  KILN_DEVICE void store(const Self& self, int t, const State* totals,
                         const Epilogue<Final>& epilogue) const {
    finish(self.kept[t], totals, epilogue);
  }

  template <class Final>
  KILN_DEVICE static void finish(typename Self::Kept kept, const State* totals,
                                 const Epilogue<Final>& epilogue) {
    decltype(Reducer().finalize(*totals)) results[Self::kRowsPerGroup];
#pragma unroll
    for (int i = 0; i < Self::kRowsPerGroup; ++i) results[i] = Reducer().finalize(totals[i]);
    epilogue.store(kept, results);
  }
};

}  // namespace kiln
