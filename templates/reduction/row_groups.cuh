// The thread mapping of a reduction. A group of threads, its lanes, takes each row. A row is a list of items,
// each of which is one vectorised load, and lane l takes the items l, l + lanes, and so on.
//
// Where the fastest axis in memory is reduced, an item is a chunk of the row, and the lanes are neighbouring
// threads. Where it is kept (kByColumns), a group takes a chunk of neighbouring rows, an item is one element
// of each, and groups sit side by side. Either way a warp's loads are coalesced.
#pragma once

#include "prelude/reducers.cuh"
#include "prelude/tensor.cuh"
#include "reduction/cluster_reduce.cuh"

namespace kiln {

// Given at launch, so that one kernel fills the card at any size. row_groups.hpp describes the fields.
struct ThreadMapping {
  i64 stride_bits;
  i64 side_by_side;
  i64 lane_bits;
  i64 cluster_bits;
  i64 splits;
  Divisor clusters_per_split;
};

template <class Config>
struct RowGroups {
  static constexpr int kRowsPerGroup = Config::kByColumns ? Config::kWidth : 1;

  Space<typename Config::Index, Config::kKeptRank, kRowsPerGroup> rows;
  Space<typename Config::Index, Config::kReducedRank, Config::kWidth / kRowsPerGroup> items;
  ThreadMapping mapping;
};

// One thread's part. Short rows give it too few loads, so it is a member of kGroupsPerThread groups at once.
template <class Config>
struct RowThread {
  using Index = typename Config::Index;
  using Kept = Coord<Index, Config::kKeptRank>;
  using Reduced = Coord<Index, Config::kReducedRank>;
  static constexpr int kRank = Config::kKeptRank + Config::kReducedRank;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kGroupsPerThread = Config::kGroupsPerThread;
  static constexpr bool kAlone = Config::kAlone;  // A group is one thread, and its row one batch.
  static constexpr int kRowsPerGroup = RowGroups<Config>::kRowsPerGroup;
  static constexpr int kRows = kGroupsPerThread * kRowsPerGroup;

  // Items whose loads are all issued before the first is used.
  template <class Formula, int Unroll, int Width = kWidth>
  struct Batch {
    Reduced where[Unroll];
    bool exists[Unroll];
    typename Formula::template Inputs<Width> inputs[kGroupsPerThread][Unroll];
  };

  const RowGroups<Config>& groups;
  Lanes in_block;
  Index split;
  Index lane;  // In the cluster, if there is one. Each split has lanes of its own.
  Index lanes;
  Index group[kGroupsPerThread];
  bool is_active[kGroupsPerThread];  // An idle group reads the first row, and writes nothing.
  Kept kept[kGroupsPerThread];
  Cut<Index, kWidth> cut;

  KILN_DEVICE RowThread(const RowGroups<Config>& all, int block) : groups(all) {
    const ThreadMapping& mapping = groups.mapping;
    const int stride_bits = Config::kByColumns && !kAlone ? int(mapping.stride_bits) : 0;
    const int side_by_side = Config::kByColumns && !kAlone ? int(mapping.side_by_side) : 1;
    const int lane_bits = kAlone ? 0 : int(mapping.lane_bits);
    in_block = {1 << lane_bits, stride_bits};

    const Index cluster = block >> cluster_bits();
    split = Config::kIsSplit ? mapping.clusters_per_split.divide(cluster) : 0;
    lane = ((block & ((1 << cluster_bits()) - 1)) << lane_bits) + in_block.own();
    lanes = Index(1) << (cluster_bits() + lane_bits);

    const int beside = thread_index() & (in_block.stride() - 1);
    const int place = (thread_index() >> (stride_bits + lane_bits)) * side_by_side + beside;
    const int places = (kThreads >> (stride_bits + lane_bits)) * side_by_side;
    const Index in_split = cluster - split * Index(mapping.clusters_per_split.value);
#pragma unroll
    for (int t = 0; t < kGroupsPerThread; ++t) {
      group[t] = (in_split * kGroupsPerThread + t) * places + place;
      is_active[t] = beside < side_by_side && group[t] < groups.rows.size();
      kept[t] = groups.rows.locate(is_active[t] ? group[t] : 0);
    }
    cut = {0, groups.items.size(), 0};
    if constexpr (Config::kInCluster) cluster_exchange().open();
  }

  // With kPeels, chunks start where they are aligned in the formula's first output or its largest input.
  template <class Formula>
  KILN_DEVICE RowThread(const RowGroups<Config>& all, int block, const Formula& formula)
      : RowThread(all, block) {
    if constexpr (Config::kPeelsOutput) {
      cut = formula.out0.template cut<kWidth>(at(0, {}), Index(groups.items.row_length));
    } else if constexpr (Config::kPeels) {
      cut = formula.in0.template cut<kWidth>(at(0, {}), Index(groups.items.row_length));
    }
  }

  KILN_DEVICE int cluster_bits() const { return Config::kInCluster ? int(groups.mapping.cluster_bits) : 0; }

  KILN_DEVICE auto at(int t, Reduced where) const {
    if constexpr (Config::kByColumns) {
      return join(where, kept[t]);
    } else {
      return join(kept[t], where);
    }
  }

  // Where to store for item u of a batch.
  template <class Batch>
  KILN_DEVICE auto guarded_at(int t, const Batch& batch, int u) const {
    return GuardedCoord<Index, kRank>{at(t, batch.where[u]), is_active[t] && batch.exists[u]};
  }

  // An item beyond the row repeats its last: the compiler would make conditional loads wait for each other.
  template <class Formula, int Unroll>
  KILN_DEVICE Batch<Formula, Unroll> batch_from(Index first) const {
    Batch<Formula, Unroll> batch;
#pragma unroll
    for (int u = 0; u < Unroll; ++u) {
      batch.exists[u] = first + u * lanes < cut.chunks;
      batch.where[u] = groups.items.locate(minimum(first + u * lanes, cut.chunks - 1));
      batch.where[u].last() += cut.head;
    }
    return batch;
  }

  template <int Unroll, class Formula>
  KILN_DEVICE Batch<Formula, Unroll> load(const Formula& formula, Index first) const {
    Batch<Formula, Unroll> batch = batch_from<Formula, Unroll>(first);
    Coord<Index, kRank> places[kGroupsPerThread * Unroll];
#pragma unroll
    for (int t = 0; t < kGroupsPerThread; ++t) {
#pragma unroll
      for (int u = 0; u < Unroll; ++u) {
        places[t * Unroll + u] = at(t, batch.where[u]);
        batch.inputs[t][u] =
            formula.template load<kWidth>(UncheckedCoord<Index, kRank>{places[t * Unroll + u]});
      }
    }
    formula.template check<kWidth>(places);
    return batch;
  }

  // The elements before and after a peeled row's chunks, one to a lane.
  template <class Formula>
  KILN_DEVICE Batch<Formula, 1, 1> load_edge(const Formula& formula) const {
    Batch<Formula, 1, 1> batch = {};
    if constexpr (Config::kPeels) {
      batch.exists[0] = split == 0 && lane < cut.edges;
      batch.where[0].last() = batch.exists[0] ? cut.edge(lane) : 0;
      batch.inputs[0][0] = formula.template load<1>(at(0, batch.where[0]));
    }
    return batch;
  }

  // `term(inputs, i, row)` computes element i of a chunk, which belongs to `totals[row]`.
  template <class Reducer, class State, class Formula, int Unroll, int Width, class Term>
  KILN_DEVICE void fold(Reducer reducer, State (&totals)[kRows], const Batch<Formula, Unroll, Width>& batch,
                        Term term) const {
    constexpr int kRun = Config::kByColumns ? 1 : Width;
    constexpr int kItems = Config::kFoldsItemByItem ? 1 : Unroll;
#pragma unroll
    for (int number = 0; number < kRows * Unroll; number += kItems) {
      const int row = number / Unroll;
      const int first = number % Unroll;
      Terms<typename Reducer::Term, kItems, kRun, Config::kReducedRank == 1> terms;
#pragma unroll
      for (int i = 0; i < kItems * kRun; ++i) {
        terms.values[i] =
            term(batch.inputs[row / kRowsPerGroup][first + i / kRun], row % kRowsPerGroup + i % kRun, row);
        terms.has_item[i / kRun] = batch.exists[first + i / kRun];
      }
      if (!Config::kFoldsItemByItem || batch.exists[first]) totals[row] = reducer.fold(totals[row], terms);
    }
  }

  KILN_DEVICE static void* exchange() {
    __shared__ Word<16> words[Config::kExchangeBytes / 16];
    return words;
  }

  KILN_DEVICE static auto& cluster_exchange() {
    __shared__ ClusterExchange<Config::kMostBlocks, Config::kPasses, Config::kClusterBytes> of_cluster;
    return of_cluster;
  }

  // Merges the totals within the block or the cluster. A block's first `wanting` lanes get the result.
  template <int Pass, class Reducer, class State>
  KILN_DEVICE void merge(Reducer reducer, State (&totals)[kRows], int wanting) const {
    const int blocks = 1 << cluster_bits();
    if constexpr (!kAlone) {
      static_assert(kThreads * sizeof(totals) <= Config::kExchangeBytes);
      reduce_across_lanes<kThreads>(reducer, totals, in_block, static_cast<State*>(exchange()),
                                    Config::kInCluster ? blocks : wanting);
    }
    if constexpr (Config::kInCluster) {
      cluster_exchange().template reduce<Pass>(reducer, totals, in_block, blocks);
    }
  }
};

}  // namespace kiln
