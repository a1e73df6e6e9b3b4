// Counts how often each bin occurs in one stretch of a row, in shared memory. Integers add up to the same in
// any order.
#pragma once

#include "sort/stretch.cuh"

namespace kiln {

template <class Config>
struct Histogram {
  using Index = typename Config::Index;
  static constexpr int kThreads = Config::kThreads;

  Space<Index, Config::kRowRank> rows;
  Divisor stretches;
  i64 length, stretch_length;
  i64 bins;  // The source may also give this, which is not counted.
  typename Config::Source source;
  Tensor<u32, 2, 4> counts;  // [block, bin]

  KILN_DEVICE static u32* counters() { return reinterpret_cast<u32*>(dynamic_shared_memory()); }

  KILN_DEVICE void run() const {
    const Index number = stretches.divide(Index(block_index()));
    const auto row = rows.locate(number);
    const Index begin = (block_index() - number * Index(stretches.value)) * Index(stretch_length);
    const Index end = Index(minimum(begin + stretch_length, length));
    for (int bin = thread_index(); bin <= int(bins); bin += kThreads) counters()[bin] = 0;
    sync_block();
    pdl_wait();

    const auto place = [&](Coord<Index, 1> column) { return join(row, column); };
    visit_stretch<Config>(source, begin, end, place, [](u32 bin, bool exists) {
      if (exists) add_in_shared(counters()[bin], 1);
    });
    sync_block();
    for (int bin = thread_index(); bin < int(bins); bin += kThreads) {
      counts.store<1>(Coord<i64, 2>{block_index(), bin}, {counters()[bin]});
    }
  }
};

}  // namespace kiln
