// Copies segments that lie back to back into a padded batch. Threads take the output's chunks in order, data
// and padding alike, so each byte is written once and nothing is filled beforehand.
#pragma once

#include "prelude/epilogue.cuh"
#include "segments/segments.cuh"

namespace kiln {

template <class Config>
struct PackSegments {
  using Index = typename Config::Index;
  using Source = typename Config::Source;
  using Value = typename Config::Value;
  using At = Coord<Index, Config::kRank>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kLineBytes = 128;

  // Without trailing axes, a chunk runs along the positions, and each element is a row of its own.
  static constexpr int kRowsPerChunk = Config::kRank == 2 ? kWidth : 1;
  static constexpr int kLoadWidth = kWidth / kRowsPerChunk;

  Space<Index, Config::kRank, kWidth> space;  // (segment, position, trailing axes)
  const char* early_bytes;                    // The start of the source.
  i64 early_lines;
  typename Config::Padding padding;
  typename Config::Segments segments;
  Source source;  // Indexed by (row, trailing axes).
  Epilogue<Config> epilogue;

  KILN_DEVICE void run() const {
    // Which rows a block needs depends on the lengths, but that some block needs them does not.
    const i64 line = i64(block_index()) * kThreads + thread_index();
    if (line < early_lines) prefetch_global(early_bytes + line * kLineBytes);

    const Index first = Index(block_index()) * (kThreads * kUnroll) + thread_index();
    const auto exists = [&](int u) { return first + u * kThreads < space.size(); };
    At at[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) at[u] = space.locate(exists(u) ? first + u * kThreads : 0);
    segments.open();

    Index rows[kUnroll];
    Index rows_left[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const Index start = segments.start(at[u].axis[0]);
      rows_left[u] = maximum<Index>(segments.start(at[u].axis[0] + 1) - start, 0) - at[u].axis[1];
      rows[u] = rows_left[u] > 0 ? start + at[u].axis[1] : 0;
    }
    typename Source::template Inputs<kLoadWidth> inputs[kUnroll][kRowsPerChunk];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
#pragma unroll
      for (int r = 0; r < kRowsPerChunk; ++r) {
        if (exists(u) && r < rows_left[u]) {
          inputs[u][r] = source.template load<kLoadWidth>(in_row(at[u], rows[u] + r));
        }
      }
    }

    // The padding leaves while the data is on its way.
    const Value pad = convert<Value>(padding.apply(padding.template load<1>(Coord<Index, 1>{}), 0));
    Value values[kWidth];
#pragma unroll
    for (Value& value : values) value = pad;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (exists(u) && rows_left[u] <= 0) epilogue.store(at[u], values);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (!exists(u) || rows_left[u] <= 0) continue;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const int r = i / kLoadWidth;
        values[i] = r < rows_left[u] ? convert<Value>(source.apply(inputs[u][r], i % kLoadWidth)) : pad;
      }
      epilogue.store(at[u], values);
    }
  }

  KILN_DEVICE static Coord<Index, Config::kRank - 1> in_row(At at, Index row) {
    Coord<Index, Config::kRank - 1> place = {row};
#pragma unroll
    for (int i = 2; i < Config::kRank; ++i) place.axis[i - 1] = at.axis[i];
    return place;
  }
};

}  // namespace kiln
