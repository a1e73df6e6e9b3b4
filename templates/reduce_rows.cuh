// A reduction whose fastest axis is reduced. kLanes neighbouring threads share one result and stride over
// the chunks that feed it.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/epilogue.cuh"

namespace kiln {

template <class Config>
struct ReduceRows {
  using Index = typename Config::Index;
  using Source = typename Config::Source;
  using Reducer = typename Config::Reducer;
  using Value = typename Reducer::Value;
  using Kept = Coord<Index, Config::kKeptRank>;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kLanes = Config::kLanes;

  Space<Index, Config::kKeptRank> results;
  Space<Index, Config::kReducedRank, kWidth> chunks;
  Divisor blocks_per_split;
  i64 chunks_per_split;
  Source source;              // Indexed by (kept axes, reduced axes).
  Epilogue<Config> epilogue;  // Indexed by (split, kept axes).

  KILN_DEVICE void run() const {
    const Reducer reducer;
    const Index split = blocks_per_split.divide(Index(block_index()));
    const Index block = block_index() - split * Index(blocks_per_split.value);
    const Index result = block * (Config::kThreads / kLanes) + thread_index() / kLanes;
    const int lane = thread_index() % kLanes;
    const bool active = result < results.size();
    const Kept kept = results.locate(result);
    const Index begin = split * Index(chunks_per_split);
    const Index end = active ? minimum(begin + Index(chunks_per_split), chunks.size()) : begin;

    Value total[1] = {reducer.identity()};
    wait_for_previous_kernel();
#pragma unroll 1
    for (Index chunk = begin + lane; chunk < end; chunk += kLanes * kUnroll) {
      total[0] = reducer(total[0], reduce_batch(kept, chunk, end));
    }

    reduce_across_lanes<Config::kThreads, kLanes, 1>(reducer, total);
    if (active && lane == 0) epilogue.store(join(Coord<Index, 1>{split}, kept), total);
  }

  // Each chunk and each batch is summed apart from the total, which keeps the chain of roundings short.
  KILN_DEVICE Value reduce_batch(Kept kept, Index first, Index end) const {
    const Reducer reducer;
    typename Source::template Inputs<kWidth> inputs[kUnroll];
    bool whole[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const auto at = chunks.locate(first + u * kLanes);
      whole[u] = first + u * kLanes < end && chunks.is_whole(at);
      if (whole[u]) inputs[u] = source.template load<kWidth>(join(kept, at));
    }

    Value batch = reducer.identity();
    bool all_whole = true;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      all_whole &= whole[u];
      if (!whole[u]) continue;
      Value chunk = convert<Value>(source.apply(inputs[u], 0));
#pragma unroll
      for (int i = 1; i < kWidth; ++i) chunk = reducer(chunk, convert<Value>(source.apply(inputs[u], i)));
      batch = reducer(batch, chunk);
    }
    return kWidth > 1 && !all_whole ? reducer(batch, reduce_row_ends(kept, first, end)) : batch;
  }

  KILN_DEVICE Value reduce_row_ends(Kept kept, Index first, Index end) const {
    const Reducer reducer;
    Value ends = reducer.identity();
#pragma unroll 1
    for (int u = 0; u < kUnroll && first + u * kLanes < end; ++u) {
      auto at = chunks.locate(first + u * kLanes);
      if (chunks.is_whole(at)) continue;
#pragma unroll 1
      for (; at.last() < Index(chunks.row_length); ++at.last()) {
        ends = reducer(ends, convert<Value>(source.apply(source.template load<1>(join(kept, at)), 0)));
      }
    }
    return ends;
  }
};

}  // namespace kiln
