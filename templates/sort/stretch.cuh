// How a block of either histogram reads its stretch of a row.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

// Calls `visit(value, exists)` for this thread's elements. `place` turns a column into the source's
// coordinate.
template <class Config, class Index, class Place, class Visit>
KILN_DEVICE void visit_stretch(const typename Config::Source& source, Index begin, Index end, Place place,
                               Visit visit) {
  constexpr int kWidth = Config::kWidth;
  constexpr int kUnroll = Config::kUnroll;
  constexpr int kStep = Config::kThreads * kWidth;
#pragma unroll 1
  for (Index first = begin + thread_index() * kWidth; first < end; first += kUnroll * kStep) {
    typename Config::Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      inputs[u] =
          source.template load<kWidth>(place(Coord<Index, 1>{minimum(first + u * kStep, end - kWidth)}));
    }
#pragma unroll
    for (int i = 0; i < kUnroll * kWidth; ++i) {
      visit(source.apply(inputs[i / kWidth], i % kWidth), first + i / kWidth * kStep < end);
    }
  }
}

}  // namespace kiln
