// Finishes the rows of attention whose keys several blocks have shared. kLanes neighbours take four columns
// of a row, and share out its parts in a fixed order.
#pragma once

#include "attention/splits.cuh"

namespace kiln {

template <class Config>
struct MergeSplits {
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kLoadsInFlight = Config::kLoadsInFlight;

  Sequences<Config> sequences;
  Results<Config> results;
  Tensor<Span, 1> spans;
  Parts parts;
  Space<int, 3, 4> chunks;  // [span, row, column]

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const int number = (block_index() * Config::kThreads + thread_index()) / kLanes;
    const auto [listed, within, column] = chunks.locate(minimum(number, chunks.size() - 1)).axis;
    pdl_wait();
    const Span span = spans.template load<1>(Coord<i64, 1>{listed})[0];
    const QueryTile tile = sequences.tile(span.slot, span.pack);
    const int count = number < chunks.size() && within < tile.rows.size() ? span.parts : 0;
    if (ballot(count > 0) == 0) return;

    Partial total;
#pragma unroll 1
    for (int first = thread_index() % kLanes; first < count; first += kLoadsInFlight * kLanes) {
      // Beyond the last part, a lane reads that one again and gives it no weight.
      Partial partials[kLoadsInFlight + 1] = {total};
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int part = first + i * kLanes;
        partials[i + 1] =
            parts.load(Parts::place_of(span.first_block, minimum(part, count - 1)), within, column);
        if (part >= count) partials[i + 1].denominator.max = lowest<f32>();
      }
      total = merged(partials);
    }
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      total = merged({total, exchange_in_warp(total, distance)});
    }
    if (count == 0 || thread_index() % kLanes != 0) return;
    const Row row = sequences.row(tile, within);
    results.store(tile, row, column, true, total.sums,
                  results.normalise(tile, row, total.denominator, column == 0));
  }
};

}  // namespace kiln
