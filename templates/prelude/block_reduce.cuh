// The one reduction across the threads of a block or a cluster. The order is fixed, and so are the bits.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

constexpr int kWarpSize = 32;

template <class T>
KILN_DEVICE T exchange_in_warp(T value, int lane_mask) {
  u32 parts[(sizeof(T) + 3) / 4] = {};
  memcpy(parts, &value, sizeof(T));
#pragma unroll
  for (u32& part : parts) part = shuffle_xor(part, lane_mask);
  return bits_as<T>(parts);
}

// Each `count` threads that lie `stride` apart work together. Both are powers of two.
struct Lanes {
  int count;
  int stride = 1;

  KILN_DEVICE int span() const { return count * stride; }
  KILN_DEVICE int first_thread() const { return thread_index() & ~(span() - stride); }
};

// Merges `values`, element by element, over the lanes, and gives the result to those that want it. The whole
// block must call it. `exchange` is shared memory for N values a thread.
template <int Threads, class Merge, class T, int N>
KILN_DEVICE void reduce_across_lanes(Merge merge, T (&values)[N], Lanes lanes, T* exchange,
                                     bool is_wanted = true) {
#pragma unroll 1
  for (int distance = lanes.stride; distance < minimum(lanes.span(), kWarpSize); distance *= 2) {
#pragma unroll
    for (T& value : values) value = merge(value, exchange_in_warp(value, distance));
  }

  const int step = maximum(lanes.stride, kWarpSize);
  if (lanes.span() <= step) return;
#pragma unroll
  for (int i = 0; i < N; ++i) exchange[i * Threads + thread_index()] = values[i];
  sync_block();
  if (is_wanted) {
    const T* first = exchange + lanes.first_thread();
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = first[i * Threads];
#pragma unroll 1
    for (int other = step; other < lanes.span(); other += step) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = merge(values[i], first[i * Threads + other]);
    }
  }
  sync_block();
}

}  // namespace kiln
