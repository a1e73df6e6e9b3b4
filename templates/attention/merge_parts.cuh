// Finishes the rows of shared_parts.cuh. A thread takes four columns of a row, and merges their parts in
// order.
#pragma once

#include "attention/splits.cuh"

namespace kiln {

template <class Config>
struct MergeParts {
  // Each round waits for L2 once. A row has at most 32 parts up to 2,048 keys, and 16 more for each doubling.
  static constexpr int kLoadsInFlight = 20;

  Sequences<Config> sequences;
  Results<Config> results;
  QueryOrder<Config> order;
  i64 most_parts;
  Parts parts;
  Space<int, 3, 4> chunks;  // [tile, row, column]

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const int chunk = block_index() * Config::kThreads + thread_index();
    const auto [number, within, column] = chunks.locate(minimum(chunk, chunks.size() - 1)).axis;
    pdl_wait();
    const QueryTile tile = order.locate(sequences, number);
    if (chunk >= chunks.size() || within >= tile.rows.size()) return;
    const Interval all = FixedParts::parts_over(tiles_over<Config::kTileN>(sequences.seen_by_any(tile)));

    Partial total;
#pragma unroll 1
    for (int first = all.begin; first < all.end; first += kLoadsInFlight) {
      Partial loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        loaded[i] = parts.load(number * int(most_parts) + minimum(first + i, all.end - 1), within, column);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i < all.end) add(total, loaded[i]);
      }
    }
    const Row row = sequences.row(tile, within);
    results.store(tile, row, column, true, total.sums,
                  results.normalise(tile, row, total.denominator, column == 0));
  }

  KILN_DEVICE static void add(Partial& total, const Partial& part) {
    const PartWeights weights = PartWeights::merge(total.denominator, part.denominator);
#pragma unroll
    for (int i = 0; i < 4; ++i) total.sums[i] = weights(total.sums[i], part.sums[i]);
  }
};

}  // namespace kiln
