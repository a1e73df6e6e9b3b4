// Copies a padded batch to segments that lie back to back. Threads take the output's chunks in order, and
// look up whose rows they are, so no spread of the lengths leaves a block idle.
#pragma once

#include "prelude/epilogue.cuh"
#include "segments/segments.cuh"

namespace kiln {

template <class Config>
struct UnpackSegments {
  using Index = typename Config::Index;
  using Source = typename Config::Source;
  using Value = typename Config::Value;
  using At = Coord<Index, Config::kRank>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;

  Space<Index, Config::kRank, kWidth> space;  // (row, trailing axes)
  i64 max_length;
  typename Config::Segments segments;
  Source source;  // Indexed by (segment, position, trailing axes).
  Epilogue<Config> epilogue;

  KILN_DEVICE void run() const {
    // A warp's chunks lie together, so that one search serves them all.
    const int lane = thread_index() % kWarpSize;
    const Index first = (Index(block_index()) * kThreads + thread_index() - lane) * kUnroll;
    const auto exists = [&](int u) { return first + u * kWarpSize + lane < space.size(); };
    const auto locate = [&](Index chunk) { return space.locate(minimum(chunk, space.size() - 1)); };
    At at[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) at[u] = locate(first + u * kWarpSize + lane);
    segments.open();

    auto segment = segments.find(locate(first).axis[0]);
    Coord<Index, Config::kRank + 1> from[kUnroll];
    bool is_packed[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      segment = segments.find_from(segment, at[u].axis[0]);
      from[u] = join(Coord<Index, 1>{segment.number}, at[u]);
      from[u].axis[1] -= segment.start;
      is_packed[u] = exists(u) && !segments.is_spare(segment) && from[u].axis[1] < Index(max_length);
    }
    typename Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (is_packed[u]) inputs[u] = source.template load<kWidth>(from[u]);
    }

#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      // A store in each branch keeps a plain copy's elements packed in their words.
      Value values[kWidth] = {};
      if (is_packed[u]) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[i] = convert<Value>(source.apply(inputs[u], i));
        epilogue.store(at[u], values);
      } else if (exists(u)) {
        epilogue.store(at[u], values);
      }
    }
  }
};

}  // namespace kiln
