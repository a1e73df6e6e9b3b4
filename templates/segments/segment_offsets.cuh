// Where each segment starts, for more segments than a consumer's blocks can afford to add up themselves.
//
// A block takes one stretch of the segments, and first adds up what lies before it. Where that would be many
// lengths, an earlier launch of this kernel has written each stretch's total instead (kWritesTotals).
#pragma once

#include "segments/lengths.cuh"

namespace kiln {

template <class Config>
struct SegmentOffsets {
  using Index = typename Config::Index;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kPerThread = Config::kPerThread;

  typename Config::Lengths lengths;
  typename Config::Earlier earlier;  // The lengths again, or the totals.
  i64 stretch;
  i64 earlier_per_block;
  Tensor<Index, 1> output;

  KILN_DEVICE void run() const {
    const Index block = block_index();
    const Index begin = block * Index(stretch);
    lengths.prefetch(begin + thread_index() * kPerThread);
    pdl_wait();
    if constexpr (Config::kWritesTotals) {
      const Index total = sum_of(lengths, begin, begin + Index(stretch));
      if (thread_index() == 0) write(block, total);
    } else {
      const Index row = lengths(lengths.first_row(), sum_of(earlier, 0, block * Index(earlier_per_block)));
      write_starts(begin, minimum<Index>(begin + Index(stretch), Index(lengths.count) + 1), row);
    }
  }

  KILN_DEVICE void write(Index place, Index row) const { output.store(Coord<Index, 1>{place}, {row}); }

  template <class Terms>
  KILN_DEVICE Index sum_of(const Terms& terms, Index begin, Index end) const {
    constexpr int kUnroll = 2 * kPerThread;
    Index own = 0;
#pragma unroll 1
    for (Index first = begin + thread_index(); first < end; first += kUnroll * kThreads) {
      Index batch[kUnroll];
      terms.read(batch, first, kThreads);
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) own = lengths(own, first + u * kThreads < end ? batch[u] : 0);
    }
    return prefix_in_block<kThreads>(lengths, own).total;
  }

  KILN_DEVICE void write_starts(Index begin, Index end, Index row) const {
#pragma unroll 1
    for (Index first = begin; first < end; first += kThreads * kPerThread) {
      Index starts[kPerThread + 1];
      sync_block();
      row = lengths.template scan<kThreads, kPerThread>(starts, first, row);
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const Index segment = first + thread_index() * kPerThread + i;
        if (segment < end) write(segment, starts[i]);
      }
    }
    if (thread_index() == 0 && end > Index(lengths.count)) lengths.check_end(row);
  }
};

}  // namespace kiln
