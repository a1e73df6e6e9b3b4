// The one prefix across the threads of a block. The order is fixed, and so are the bits. An operator need not
// commute: its first operand is always of the earlier threads.
#pragma once

#include "prelude/block_reduce.cuh"

namespace kiln {

template <class T>
struct Prefix {
  T before;  // Of the threads before this one.
  T total;
};

// Over those of the lanes that share a warp.
template <class Add, class T>
KILN_DEVICE Prefix<T> prefix_in_warp(Add add, T identity, T own, Lanes lanes) {
  Prefix<T> sums = {identity, own};
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < lanes.stride() || distance >= lanes.span()) continue;
    const T other = exchange_in_warp(sums.total, distance);
    const bool is_later = (thread_index() & distance) != 0;
    if (is_later) sums.before = add(other, sums.before);
    sums.total = add(is_later ? other : sums.total, is_later ? sums.total : other);
  }
  return sums;
}

// Over the warps that the lanes span, of which each brings its total. The whole block calls it, and passes a
// barrier before it calls it again. `exchange` is shared memory for a value at each warp and stride.
template <class Add, class T>
KILN_DEVICE Prefix<T> prefix_across_warps(Add add, T identity, T of_warp, Lanes lanes, T* exchange) {
  if (lanes.span() <= kWarpSize) return {identity, of_warp};
  const int warps = lanes.span() / kWarpSize;
  const int own_warp = thread_index() / kWarpSize;
  exchange += thread_index() & (lanes.stride() - 1);
  if (thread_index() % kWarpSize < lanes.stride()) exchange[own_warp << lanes.stride_bits] = of_warp;
  sync_block();
  Prefix<T> sums = {identity, identity};
  for (int i = 0; i < warps; ++i) {
    const int warp = (own_warp & -warps) + i;
    if (warp == own_warp) sums.before = sums.total;
    sums.total = add(sums.total, exchange[warp << lanes.stride_bits]);
  }
  return sums;
}

// For an operator whose identity is zero. The whole block calls it, and passes a barrier before it calls it
// again.
template <int Threads, class Add, class T>
KILN_DEVICE Prefix<T> prefix_in_block(Add add, T own) {
  __shared__ T exchange[Threads / kWarpSize];
  const Prefix<T> in_warp = prefix_in_warp(add, T{}, own, {Threads});
  const Prefix<T> of_warps = prefix_across_warps(add, T{}, in_warp.total, {Threads}, exchange);
  return {add(of_warps.before, in_warp.before), of_warps.total};
}

}  // namespace kiln
