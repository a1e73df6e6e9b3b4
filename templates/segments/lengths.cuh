// The caller's lengths or offsets, and the one prefix over them. Whatever they hold, that prefix rises from 0
// and stops at one beyond the last row, so no total overflows or hides an excess.
#pragma once

#include "prelude/block_scan.cuh"
#include "prelude/faults.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

KILN_DEVICE i64 checked_length(i64 length, const FaultReporter& faults) {
  if (length < 0) faults.report(Fault::negative_length);
  return maximum(length, 0ll);
}

template <class RowIndex, class Vector, bool AreOffsets>
struct Lengths {
  using Index = RowIndex;

  Vector vector;
  i64 count;
  i64 rows;
  i64 is_exact;  // Spare rows are a fault.
  FaultReporter faults;

  KILN_DEVICE i64 entry(Index number) const { return vector.template load<1>(Coord<Index, 1>{number})[0]; }
  KILN_DEVICE Index clamp(i64 row) const { return Index(minimum(maximum(row, 0ll), rows + 1)); }
  KILN_DEVICE Index operator()(Index x, Index y) const { return minimum<Index>(x + y, Index(rows) + 1); }

  KILN_DEVICE void prefetch(Index segment) const {
    if (segment < Index(count)) prefetch_global(vector.address(Coord<Index, 1>{segment}));
  }

  KILN_DEVICE Index first_row() const { return AreOffsets ? clamp(checked_length(entry(0), faults)) : 0; }

  // Of the N segments from `first` on, `stride` apart. Those that do not exist are empty.
  template <int N>
  KILN_DEVICE void read(Index (&lengths)[N], Index first, Index stride) const {
    bool is_negative = false;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Index segment = first + i * stride;
      const i64 start = AreOffsets && segment < Index(count) ? entry(segment) : 0;
      const i64 end = segment < Index(count) ? entry(segment + AreOffsets) : 0;
      is_negative |= end < start;
      lengths[i] = maximum<Index>(clamp(end) - clamp(start), 0);
    }
    if (is_negative) faults.report(Fault::negative_length);
  }

  // The block takes the Threads * N segments from `first` on, which start at `row`. Each thread learns where
  // its N start and end, and all where the last ends.
  template <int Threads, int N>
  KILN_DEVICE Index scan(Index (&starts)[N + 1], Index first, Index row) const {
    Index lengths[N];
    read(lengths, first + thread_index() * N, 1);
    Index own = 0;
#pragma unroll
    for (const Index length : lengths) own = (*this)(own, length);
    const Prefix<Index> sums = prefix_in_block<Threads>(*this, own);
    starts[0] = (*this)(row, sums.before);
#pragma unroll
    for (int i = 0; i < N; ++i) starts[i + 1] = (*this)(starts[i], lengths[i]);
    return (*this)(row, sums.total);
  }

  // Offsets that fall make the total too large, but theirs is another fault.
  KILN_DEVICE void check_end(Index total) const {
    const Index row = AreOffsets ? clamp(entry(Index(count))) : total;
    if (row > Index(rows)) faults.report(Fault::lengths_exceed_rows);
    if (is_exact != 0 && (row < Index(rows) || first_row() > 0)) faults.report(Fault::spare_rows);
  }
};

}  // namespace kiln
