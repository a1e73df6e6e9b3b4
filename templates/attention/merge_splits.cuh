// Finishes the rows of attention whose keys several blocks have shared. kLanes neighbours take four columns
// of a row, and share out its parts in a fixed order.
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
    const f32 max = maximum(x.denominator.max, y.denominator.max);
    const f32 shift = OnlineSoftmax<f32, false>::shift_for(max);
    const f32 of_x = quick_exp2((x.denominator.max - shift) * kLog2E);
    const f32 of_y = quick_exp2((y.denominator.max - shift) * kLog2E);
    Chunk both = {{max, x.denominator.sum * of_x + y.denominator.sum * of_y}, {}};
#pragma unroll
    for (int i = 0; i < 4; ++i) both.sums[i] = x.sums[i] * of_x + y.sums[i] * of_y;
    return both;
  }

  KILN_DEVICE void run() const {
    const i64 number = (i64(block_index()) * Config::kThreads + thread_index()) / kLanes;
    const auto [block, within, column] = chunks.locate(minimum(number, chunks.size() - 1)).axis;
    pdl_wait();
    const Span span = parts.spans.template load<1>(Coord<i64, 1>{block})[0];
    const QueryTile tile = sequences.tile(span.slot, span.pack);
    const int count = number < chunks.size() && tile.rows.begin + within < tile.rows.end ? span.parts : 0;

    Chunk total = {OnlineSoftmax<f32, false>().identity(), {}};
#pragma unroll 1
    for (int first = thread_index() % kLanes; first < count; first += kLoadsInFlight * kLanes) {
      // Beyond the last part, a lane reads that one again and gives it no weight.
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int part = first + i * kLanes;
        const int place = Parts::place_of(int(block), minimum(part, count - 1));
        const auto denominator = parts.denominators.template load<1>(Coord<i64, 2>{place, within})[0];
        const auto sums = parts.sums.template load<4>(Coord<i64, 3>{place, within, column});
        total = merged(total, {{part < count ? denominator.max : lowest<f32>(), denominator.sum},
                               {sums[0], sums[1], sums[2], sums[3]}});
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
