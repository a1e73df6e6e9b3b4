// The one prefix sum across the threads of a block. The order is fixed, and so are the bits.
#pragma once

#include "prelude/block_reduce.cuh"

namespace kiln {

template <class T>
struct Prefix {
  T before;  // Of the threads before this one.
  T total;
};

// The whole block calls it, and passes a barrier before it calls it again.
template <int Threads, class Add, class T>
KILN_DEVICE Prefix<T> prefix_in_block(Add add, T own) {
  Prefix<T> sums = {T{}, own};
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T other = exchange_in_warp(sums.total, distance);
    if ((thread_index() & distance) != 0) sums.before = add(sums.before, other);
    sums.total = add(sums.total, other);
  }
  __shared__ T of_warp[Threads / kWarpSize];
  if (thread_index() % kWarpSize == 0) of_warp[thread_index() / kWarpSize] = sums.total;
  sync_block();
  sums.total = T{};
#pragma unroll
  for (int warp = 0; warp < Threads / kWarpSize; ++warp) {
    if (warp == thread_index() / kWarpSize) sums.before = add(sums.before, sums.total);
    sums.total = add(sums.total, of_warp[warp]);
  }
  return sums;
}

}  // namespace kiln
