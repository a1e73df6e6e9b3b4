// Where each segment starts, for more segments than a consumer's blocks can afford to add up themselves.
// One block: each thread totals a run of lengths, the totals are scanned, and the runs are walked again.
#pragma once

#include "prelude/segments.cuh"

namespace kiln {

template <class Config>
struct SegmentOffsets {
  static constexpr int kThreads = Config::kThreads;

  i64 segments;
  LengthSum sum;
  typename Config::Lengths lengths;
  typename Config::Offsets offsets;

  KILN_DEVICE void run() const {
    const int thread = thread_index();
    const i64 run_length = (segments + kThreads - 1) / kThreads;
    const i64 begin = thread * run_length;
    const i64 end = minimum(begin + run_length, segments);
    wait_for_previous_kernel();

    i64 total = 0;
    for (i64 i = begin; i < end; ++i) total = sum(total, sum.clamp(element_at(lengths, i)));

    __shared__ i64 totals[kThreads];
    totals[thread] = total;
    sync_block();
    for (int distance = 1; distance < kThreads; distance *= 2) {
      if (thread >= distance) total = sum(total, totals[thread - distance]);
      sync_block();
      totals[thread] = total;
      sync_block();
    }

    i64 start[1] = {thread == 0 ? 0 : totals[thread - 1]};
    for (i64 i = begin; i < end; ++i) {
      offsets.store(Coord<i64, 1>{i}, start);
      start[0] = sum(start[0], sum.clamp(element_at(lengths, i)));
    }
  }
};

}  // namespace kiln
