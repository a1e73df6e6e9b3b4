// Where segments lie among the rows. A whole block calls `open`, which waits for the previous kernel, and may
// then ask.
#pragma once

#include "segments/lengths.cuh"

namespace kiln {

// Each block works out all the starts for itself, which for few segments costs less than a launch.
template <class Lengths, int Threads, int PerThread>
struct ScannedStarts {
  using Index = typename Lengths::Index;

  Lengths lengths;

  KILN_DEVICE static Index* table() {
    __shared__ Index starts[Threads * PerThread + 1];
    return starts;
  }

  KILN_DEVICE void open() const {
    if (block_index() == 0) lengths.prefetch(thread_index() * PerThread);
    pdl_wait();
    Index starts[PerThread + 1];
    const Index end = lengths.template scan<Threads, PerThread>(starts, 0, lengths.first_row());
#pragma unroll
    for (int i = 0; i < PerThread; ++i) table()[thread_index() * PerThread + i] = starts[i];
    if (thread_index() == 0) table()[Threads * PerThread] = end;
    if (thread_index() == 0 && block_index() == 0) lengths.check_end(end);
    sync_block();
  }

  KILN_DEVICE Index operator[](Index segment) const { return table()[segment]; }
};

// The starts are in memory: the caller's offsets, or those that segment_offsets.cuh has written.
template <class Offsets, int Threads>
struct ListedStarts {
  using Index = typename Offsets::Index;

  Offsets lengths;
  i64 checking_blocks;  // 0 if an earlier launch has checked them.

  KILN_DEVICE void open() const {
    pdl_wait();
    if (block_index() >= int(checking_blocks)) return;
    const Index count = Index(lengths.count);
#pragma unroll 1
    for (Index first = Index(block_index()) * Threads; first < count;
         first += Index(checking_blocks) * Threads) {
      Index length[1];
      lengths.read(length, first + thread_index(), 1);
    }
    if (block_index() == 0 && thread_index() == 0) {
      checked_length(lengths.entry(0), lengths.faults);
      lengths.check_end((*this)[count]);
    }
  }

  KILN_DEVICE Index operator[](Index segment) const { return lengths.clamp(lengths.entry(segment)); }
};

template <class Starts>
struct Segments {
  using Index = typename Starts::Index;

  // The spare rows count as two more: -1 before the first, and count() after the last.
  struct Segment {
    Index number, start, end;
  };

  Starts starts;

  KILN_DEVICE void open() const { starts.open(); }
  KILN_DEVICE Index count() const { return Index(starts.lengths.count); }
  KILN_DEVICE Index rows() const { return Index(starts.lengths.rows); }
  KILN_DEVICE bool is_spare(const Segment& segment) const {
    return segment.number < 0 || segment.number >= count();
  }

  // For 0 to count().
  KILN_DEVICE Index start(Index number) const { return minimum(starts[number], rows()); }

  // The one that holds `row`, or beyond the rows the last spare one. A whole warp asks for the same row. Its
  // lanes try 32 places at once, since each try may be a trip to L2.
  KILN_DEVICE Segment find(Index row) const {
    Index number = -1;
#pragma unroll 1
    for (Index span = count() + 2; span > 1;) {
      span = (span + kWarpSize - 1) / kWarpSize;
      const Index tried = number + thread_index() % kWarpSize * span;
      if (tried > number && tried <= count() && start(tried) <= row) number = tried;
#pragma unroll
      for (int distance = 1; distance < kWarpSize; distance *= 2) {
        number = maximum(number, exchange_in_warp(number, distance));
      }
    }
    return {number, number < 0 ? 0 : start(number), end_of(number)};
  }

  // The same for one thread, and a row that is not before `known`. Its leaps double, and then halve.
  KILN_DEVICE Segment find_from(Segment known, Index row) const {
    Index leap = 1;
    bool has_overshot = false;
#pragma unroll 1
    while (row >= known.end && known.number < count()) {
      const Index tried = minimum(known.number + leap, count());
      const Index border = leap == 1 ? known.end : start(tried);
      has_overshot |= border > row;
      if (border <= row) known = {tried, border, end_of(tried)};
      leap = has_overshot ? maximum<Index>(leap / 2, 1) : 2 * leap;
    }
    return known;
  }

  KILN_DEVICE Index end_of(Index number) const { return number < count() ? start(number + 1) : rows() + 1; }
};

}  // namespace kiln
