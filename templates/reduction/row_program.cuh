// Reductions whose results feed back into their own rows, such as a softmax. A group reads its row once and
// holds it, makes a pass over it for each reduction, and a last one for the stores.
//
// Beside `load`, the formula has a `Row` of what the passes have found so far. For each pass it has a
// `reducer`, a `term`, and `settle`, which works out all that is the same along the row.
#pragma once

#include "reduction/collected.cuh"
#include "reduction/column_totals.cuh"
#include "reduction/row_groups.cuh"

namespace kiln {

// Where a row is held. With any other value, each pass reads it again.
constexpr int kInRegisters = 0;
constexpr int kInSharedMemory = 1;

template <class Config>
struct RowProgram {
  using Index = typename Config::Index;
  using Formula = typename Config::Formula;
  using Row = typename Formula::Row;
  using Self = RowThread<Config>;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kStorage = Config::kStorage;

  RowGroups<Config> groups;
  Formula formula;

  struct Held {
    typename Self::template Batch<Formula, kUnroll> batch;
    typename Self::template Batch<Formula, 1, 1> edge;
  };

  // What element i of one of a group's chunks belongs to.
  struct RowsOfGroup {
    const Row* first;

    KILN_DEVICE const Row& operator[](int i) const { return first[i % Self::kRowsPerGroup]; }
  };

  template <int Number>
  struct TermOfPass {
    const Formula& formula;
    const Row* rows;

    template <class Inputs>
    KILN_DEVICE auto operator()(const Inputs& inputs, int i, int row) const {
      return formula.term(Pass<Number>(), inputs, i, rows[row]);
    }
  };

  KILN_DEVICE void run() const {
    if constexpr (Config::kColumnTotals == 0) {
      const Self self(groups, block_index(), formula);
      pdl_wait();
      run_rows(self);
    } else {
      run_rounds();
    }
  }

  // The more rows a block takes, the fewer totals of their columns it leaves behind.
  KILN_DEVICE void run_rounds() const {
    formula.out0.template clear<Config::kThreads>();
    if constexpr (Config::kColumnTotals > 1) formula.out1.template clear<Config::kThreads>();
    pdl_wait();
#pragma unroll 1
    for (int block = block_index(); block < int(groups.mapping.clusters_per_split.value);
         block += int(formula.out0.parts)) {
      run_rows(Self(groups, block, formula));
    }
    formula.out0.template write<Config::kThreads>();
    if constexpr (Config::kColumnTotals > 1) formula.out1.template write<Config::kThreads>();
  }

  KILN_DEVICE void run_rows(const Self& self) const {
    Held held;
    held.edge = self.load_edge(formula);
    if constexpr (kStorage == kInRegisters) held.batch = self.template load<kUnroll>(formula, self.lane);
    if constexpr (kStorage == kInSharedMemory) fill_shared_memory(self);

    Row rows[Self::kRows] = {};
    reduce(Pass<0>(), self, held, rows);
    for_each_batch(self, held, rows);
    if constexpr (Config::kCollects) formula.out0.template write<Config::kThreads>();
#pragma unroll
    for (int t = 0; t < Self::kGroupsPerThread; ++t) {
      if (!self.is_active[t] || self.lane != 0) continue;
      formula.template store_row<Self::kRowsPerGroup>(self.at(t, {}),
                                                      RowsOfGroup{rows + t * Self::kRowsPerGroup});
    }
  }

  template <int Number>
  KILN_DEVICE void reduce(Pass<Number> pass, const Self& self, const Held& held,
                          Row (&rows)[Self::kRows]) const {
    const auto reducer = formula.reducer(pass);
    decltype(reducer.identity()) totals[Self::kRows];
#pragma unroll
    for (auto& total : totals) total = reducer.identity();
    for_each_batch(self, held, reducer, totals, TermOfPass<Number>{formula, rows});
    self.template merge<Number>(reducer, totals, Config::kThreads);
#pragma unroll
    for (int row = 0; row < Self::kRows; ++row) {
      formula.settle(pass, rows[row], reducer.finalize(totals[row]));
    }
    if constexpr (Number + 1 < Config::kPasses) reduce(Pass<Number + 1>(), self, held, rows);
  }

  // A pass folds each batch.
  template <class Batch, class Reducer, class Totals, class Term>
  KILN_DEVICE void visit(const Self& self, const Batch& batch, Reducer reducer, Totals& totals,
                         Term term) const {
    self.fold(reducer, totals, batch, term);
  }

  // After the last pass, each is stored.
  template <class Batch>
  KILN_DEVICE void visit(const Self& self, const Batch& batch, const Row* rows) const {
#pragma unroll
    for (int t = 0; t < Self::kGroupsPerThread; ++t) {
#pragma unroll
      for (int u = 0; u < int(sizeof(batch.exists)); ++u) {
        formula.store(self.guarded_at(t, batch, u), batch.inputs[t][u],
                      RowsOfGroup{rows + t * Self::kRowsPerGroup});
      }
    }
  }

  // Each thread reads back only what it put there, so no barrier guards it.
  KILN_DEVICE static auto& held_item(int number) {
    using Inputs = typename Formula::template Inputs<Config::kWidth>;
    static_assert(sizeof(Inputs) <= Config::kItemBytes && Self::kGroupsPerThread == 1);
    return reinterpret_cast<Inputs*>(dynamic_shared_memory())[number * Config::kThreads + thread_index()];
  }

  KILN_DEVICE void fill_shared_memory(const Self& self) const {
#pragma unroll 1
    for (int n = 0; self.lane + n * self.lanes < self.cut.chunks; n += kUnroll) {
      const auto batch = self.template load<kUnroll>(formula, self.lane + n * self.lanes);
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        if (batch.exists[u]) held_item(n + u) = batch.inputs[0][u];
      }
    }
  }

  template <class... Work>
  KILN_DEVICE void for_each_batch(const Self& self, const Held& held, Work&&... work) const {
    if constexpr (kStorage == kInRegisters) {
      visit(self, held.batch, work...);
    } else if constexpr (kStorage == kInSharedMemory) {
      // Shared memory is quick, and short batches waste less at the end of the row.
      constexpr int kShort = (kUnroll + 3) / 4;
#pragma unroll 1
      for (int n = 0; self.lane + n * self.lanes < self.cut.chunks; n += kShort) {
        auto batch = self.template batch_from<Formula, kShort>(self.lane + n * self.lanes);
#pragma unroll
        for (int u = 0; u < kShort; ++u) batch.inputs[0][u] = held_item(batch.exists[u] ? n + u : n);
        visit(self, batch, work...);
      }
    } else {
#pragma unroll 1
      for (Index first = self.lane; first < self.cut.chunks; first += self.lanes * kUnroll) {
        visit(self, self.template load<kUnroll>(formula, first), work...);
      }
    }
    if constexpr (Config::kPeels) visit(self, held.edge, work...);
  }
};

}  // namespace kiln
