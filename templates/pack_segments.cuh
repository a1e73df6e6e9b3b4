// Copies segments that lie back to back into a padded batch. A block writes one stretch of one segment's
// slot, data and padding alike, so each output byte is written once and nothing is filled beforehand.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/segments.cuh"

namespace kiln {

template <class Config>
struct PackSegments {
  using Index = typename Config::Index;
  using Source = typename Config::Source;
  using Value = typename Config::Value;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;

  Space<Index, Config::kRank, kWidth> slot;  // (position, trailing axes); kWidth divides its rows.
  Divisor blocks_per_segment;
  LengthSum sum;
  FaultReporter faults;
  typename Config::Lengths lengths;
  typename Config::Offsets offsets;  // Read only if kHasOffsets.
  Source source;                     // Indexed by (row, trailing axes).
  typename Config::Padding padding;
  Epilogue<Config> epilogue;  // Indexed by (segment, position, trailing axes).

  KILN_DEVICE void run() const {
    const Index segment = blocks_per_segment.divide(Index(block_index()));
    const Index block = block_index() - segment * Index(blocks_per_segment.value);
    const Index first = block * (kThreads * kUnroll) + thread_index();
    wait_for_previous_kernel();

    const i64 length = element_at(lengths, segment);
    const i64 start = start_of(segment);
    if (first == 0 && length < 0) faults.report(Fault::negative_length);
    if (first == 0 && length > sum.rows - start) faults.report(Fault::lengths_exceed_rows);
    const Index filled = Index(minimum(sum.clamp(length), sum.rows - start));

    typename Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      auto at = slot.locate(first + u * kThreads);
      if (first + u * kThreads >= slot.size() || at.axis[0] >= filled) continue;
      at.axis[0] += Index(start);
      inputs[u] = source.template load<kWidth>(at);
    }

    const Value pad = convert<Value>(padding.apply(padding.template load<1>(Coord<Index, 1>{}), 0));
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kThreads >= slot.size()) continue;
      const auto at = slot.locate(first + u * kThreads);
      Value values[kWidth];
      // A store in each branch keeps a plain copy's elements packed in their words.
      if (at.axis[0] < filled) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[i] = convert<Value>(source.apply(inputs[u], i));
        epilogue.store(join(Coord<Index, 1>{segment}, at), values);
      } else {
#pragma unroll
        for (Value& value : values) value = pad;
        epilogue.store(join(Coord<Index, 1>{segment}, at), values);
      }
    }
  }

  // Adding up the earlier lengths in every block costs less than a launch that would do it once.
  KILN_DEVICE i64 start_of(Index segment) const {
    if constexpr (Config::kHasOffsets) {
      return element_at(offsets, segment);
    } else {
      i64 start[1] = {0};
#pragma unroll 1
      for (Index i = thread_index(); i < segment; i += kThreads) {
        start[0] = sum(start[0], sum.clamp(element_at(lengths, i)));
      }
      __shared__ i64 exchange[kThreads];
      reduce_across_lanes<kThreads>(sum, start, {kThreads}, exchange, kThreads);
      return start[0];
    }
  }
};

}  // namespace kiln
