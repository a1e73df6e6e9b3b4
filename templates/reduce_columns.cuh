// A reduction whose fastest axis is kept. Neighbouring threads own neighbouring chunks of the result, so
// a first or middle axis is read where it lies, and kLanes threads share the rows beneath each chunk.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/epilogue.cuh"

namespace kiln {

template <class Config>
struct ReduceColumns {
  using Index = typename Config::Index;
  using Source = typename Config::Source;
  using Reducer = typename Config::Reducer;
  using Value = typename Reducer::Value;
  using Kept = Coord<Index, Config::kKeptRank>;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kColumns = Config::kThreads / kLanes;

  Space<Index, Config::kKeptRank, kWidth> columns;  // kWidth divides its rows.
  Space<Index, Config::kReducedRank> rows;
  Divisor blocks_per_split;
  i64 rows_per_split;
  Source source;              // Indexed by (reduced axes, kept axes).
  Epilogue<Config> epilogue;  // Indexed by (split, kept axes).

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const Index split = blocks_per_split.divide(Index(block_index()));
    const Index block = block_index() - split * Index(blocks_per_split.value);
    const Index column = block * kColumns + thread_index() % kColumns;
    const int lane = kLanes == 1 ? 0 : thread_index() / kColumns;
    const bool active = column < columns.size();
    const Kept kept = columns.locate(column);
    const Index begin = split * Index(rows_per_split);
    const Index end = active ? minimum(begin + Index(rows_per_split), rows.size()) : begin;

    Value totals[kWidth];
#pragma unroll
    for (Value& total : totals) total = reducer.identity();
    wait_for_previous_kernel();

    Index row = begin + lane;
#pragma unroll 1
    for (; row + (kUnroll - 1) * kLanes < end; row += kUnroll * kLanes) {
      add_batch<true>(totals, kept, row, end);
    }
    if (kUnroll > 1 && row < end) add_batch<false>(totals, kept, row, end);

    reduce_across_lanes<Config::kThreads, kLanes, kColumns>(reducer, totals);
    if (active && lane == 0) epilogue.store(join(Coord<Index, 1>{split}, kept), totals);
  }

  // A batch is summed apart from the total, which keeps the chain of roundings short.
  template <bool Whole>
  KILN_DEVICE void add_batch(Value (&totals)[kWidth], Kept kept, Index first, Index end) const {
    const Reducer reducer;
    const auto exists = [&](int u) { return Whole || first + u * kLanes < end; };
    // A missing row reads the first one again: the compiler would make conditional loads wait for each other.
    typename Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      inputs[u] =
          source.template load<kWidth>(join(rows.locate(exists(u) ? first + u * kLanes : first), kept));
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      Value batch = convert<Value>(source.apply(inputs[0], i));
#pragma unroll
      for (int u = 1; u < kUnroll; ++u) {
        const Value value = convert<Value>(source.apply(inputs[u], i));
        batch = reducer(batch, exists(u) ? value : reducer.identity());
      }
      totals[i] = reducer(totals[i], batch);
    }
  }
};

}  // namespace kiln
