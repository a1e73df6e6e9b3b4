// Finishes the rows of attention whose keys several blocks have shared. kLanes neighbours take four columns of
// a row, and share out its parts in a fixed order.
#pragma once

#include "attention/splits.cuh"

namespace kiln {

template <class Config>
struct MergeSplits {
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kLoadsInFlight = 4;

  struct Chunk {
    Denominator<f32> denominator;
    f32 sums[4];
  };

  Sequences<Config> sequences;
  Results<Config> results;
  Parts parts;
  Space<i64, 3, 4> chunks;  // [block, row, column]

  KILN_DEVICE static Chunk merged(const Chunk& x, const Chunk& y) {
    Chunk both = {OnlineSoftmax<f32, false>()(x.denominator, y.denominator), {}};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      both.sums[i] = x.sums[i] * rescaling(x.denominator, both.denominator) +
                     y.sums[i] * rescaling(y.denominator, both.denominator);
    }
    return both;
  }

  KILN_DEVICE void run() const {
    const i64 number = (i64(block_index()) * Config::kThreads + thread_index()) / kLanes;
    const auto [block, within, column] = chunks.locate(minimum(number, chunks.size() - 1)).axis;
    pdl_wait();
    const Span span = parts.spans.template load<1>(Coord<i64, 1>{block})[0];
    const QueryTile tile = sequences.tile(span.slot, span.pack);
    const int count = number < chunks.size() && tile.rows.begin + within < tile.rows.end ? span.parts : 0;

    const Chunk nothing = {OnlineSoftmax<f32, false>().identity(), {}};
    Chunk total = nothing;
#pragma unroll 1
    for (int first = thread_index() % kLanes; first < count; first += kLoadsInFlight * kLanes) {
      Chunk loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int place = Parts::place_of(int(block), minimum(first + i * kLanes, count - 1));
        loaded[i].denominator = parts.denominators.template load<1>(Coord<i64, 2>{place, within})[0];
        const auto sums = parts.sums.template load<4>(Coord<i64, 3>{place, within, column});
        memcpy(loaded[i].sums, &sums, sizeof(sums));
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        total = merged(total, first + i * kLanes < count ? loaded[i] : nothing);
      }
    }
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      total = merged(total, exchange_in_warp(total, distance));
    }
    if (count == 0 || thread_index() % kLanes != 0) return;
    const Row row = sequences.row(tile, int(within));
    results.store(tile, row, column, true, total.sums,
                  results.normalise(tile, row, total.denominator, column == 0));
  }
};

}  // namespace kiln
