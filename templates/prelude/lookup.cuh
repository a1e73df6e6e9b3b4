// Gathers and scatters: a tensor of which another tensor picks the places along one axis.
#pragma once

#include "prelude/faults.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// For a table whose caller expects indices that are out of range.
struct NoReporter {
  i64 unused;

  KILN_DEVICE void report(Fault /*fault*/) const {}
};

// `Table` is the tensor at index 0. If IsShared, the elements of a chunk have one index, and move together.
template <class Table, class Indices, bool IsShared, class Reporter>
struct Lookup {
  Table table;
  Indices indices;
  i64 extent, stride;
  Reporter faults;

  template <int N>
  using Chunk = typename Choose<IsShared, typename Table::template Chunk<N>, Singles<Table, N>>::Type;

  template <int Width, class At, class Index>
  KILN_DEVICE Cut<Index, Width> cut(At at, Index length) const {
    return table.template cut<Width>(at, length);
  }

  template <int N, class Index, int Rank>
  KILN_DEVICE Chunk<N> load(Coord<Index, Rank> at) const {
    const auto picks = indices.template load<(IsShared ? 1 : N)>(at);
    const Chunk<N> chunk = load_picked<N>(at, picks);
    report_unless(are_valid<(IsShared ? 1 : N)>(picks));
    return chunk;
  }

  template <int N, class Index, int Rank>
  KILN_DEVICE Chunk<N> load(UncheckedCoord<Index, Rank> at) const {
    return load_picked<N>(at, indices.template load<(IsShared ? 1 : N)>(at));
  }

  // For several unchecked loads.
  template <int N, class Index, int Rank, int Count>
  KILN_DEVICE void check(const Coord<Index, Rank> (&places)[Count]) const {
    constexpr int kPicks = IsShared ? 1 : N;
    bool all_are_valid = true;
#pragma unroll
    for (const auto& at : places) all_are_valid &= are_valid<kPicks>(indices.template load<kPicks>(at));
    report_unless(all_are_valid);
  }

  template <int N, class Index, int Rank, class Picks>
  KILN_DEVICE Chunk<N> load_picked(Coord<Index, Rank> at, const Picks& picks) const {
    Chunk<N> chunk = {};
    if constexpr (IsShared) {
      load_if_valid<N>(chunk, at, picks[0]);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i, ++at.last()) load_if_valid<1>(chunk.elements[i], at, picks[i]);
    }
    return chunk;
  }

  // With its address ready, the load is predicated, and needs no branch.
  template <int N, class Index, int Rank>
  KILN_DEVICE void load_if_valid(typename Table::template Chunk<N>& chunk, Coord<Index, Rank> at,
                                 i64 index) const {
    Table moved = table;
    moved.data += computed_here(multiply_add<i64>(place_of(index), stride, table.offset(at)));
    if (is_valid(index)) chunk = moved.template load<N>(Coord<Index, Rank>{});
  }

  template <class T, int N, class Index, int Rank>
  KILN_DEVICE void store(GuardedCoord<Index, Rank> at, const T (&values)[N]) const {
    constexpr int kRun = IsShared ? N : 1;
    const auto picks = indices.template load<N / kRun>(at);
#pragma unroll
    for (int i = 0; i < N / kRun; ++i, ++at.last()) {
      T run[kRun];
      memcpy(run, values + i, sizeof(run));
      at_index(picks[i]).store(GuardedCoord<Index, Rank>{at, at.exists && is_valid(picks[i])}, run);
    }
    report_unless(are_valid<N / kRun>(picks));
  }

  template <class T, int N, class Index, int Rank>
  KILN_DEVICE void store(Coord<Index, Rank> at, const T (&values)[N]) const {
    store(GuardedCoord<Index, Rank>{at, true}, values);
  }

  KILN_DEVICE i64 place_of(i64 index) const { return index < 0 ? index + extent : index; }
  KILN_DEVICE bool is_valid(i64 index) const { return u64(place_of(index)) < u64(extent); }

  KILN_DEVICE Table at_index(i64 index) const {
    Table moved = table;
    moved.data += (is_valid(index) ? place_of(index) : 0) * stride;
    return moved;
  }

  template <int N, class Picks>
  KILN_DEVICE bool are_valid(const Picks& picks) const {
    bool all = true;
#pragma unroll
    for (int i = 0; i < N; ++i) all &= is_valid(picks[i]);
    return all;
  }

  // It comes once for many loads, and after them: no load can be moved above a report.
  KILN_DEVICE void report_unless(bool is_well) const {
    if (!is_well) faults.report(Fault::index_out_of_range);
  }
};

// A piece of a longer axis, as in a concatenation. It reads 0 unless the index is from 1 to `extent`. If
// IsShared, no chunk lies across either end.
template <class Table, class Indices, bool IsShared>
struct Guarded {
  Table table;
  Indices indices;
  i64 extent;

  template <int N>
  using Chunk = typename Choose<IsShared, typename Table::template Chunk<N>, Singles<Table, N>>::Type;

  template <int Width, class At, class Index>
  KILN_DEVICE Cut<Index, Width> cut(At at, Index length) const {
    return table.template cut<Width>(at, length);
  }

  template <int N, class Index, int Rank>
  KILN_DEVICE Chunk<N> load(Coord<Index, Rank> at) const {
    const auto picks = indices.template load<(IsShared ? 1 : N)>(at);
    Chunk<N> chunk = {};
    if constexpr (IsShared) {
      if (has(picks[0])) chunk = table.template load<N>(at);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i, ++at.last()) {
        if (has(picks[i])) chunk.elements[i] = table.template load<1>(at);
      }
    }
    return chunk;
  }

  KILN_DEVICE bool has(i64 index) const { return u64(index - 1) < u64(extent); }
};

}  // namespace kiln
