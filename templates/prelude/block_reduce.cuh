// The one reduction across the threads of a block or a cluster. The order is fixed, and so are the bits.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

constexpr int kWarpBits = 5;
constexpr int kWarpSize = 1 << kWarpBits;

template <class T>
KILN_DEVICE T exchange_in_warp(T value, int lane_mask) {
  u32 parts[(sizeof(T) + 3) / 4] = {};
  memcpy(parts, &value, sizeof(T));
#pragma unroll
  for (u32& part : parts) part = shuffle_xor(part, lane_mask);
  return bits_as<T>(parts);
}

// Each `count` threads that lie `stride()` apart work together. Both are powers of two.
struct Lanes {
  int count;
  int stride_bits = 0;

  KILN_DEVICE int stride() const { return 1 << stride_bits; }
  KILN_DEVICE int span() const { return count << stride_bits; }
  KILN_DEVICE int own() const { return (thread_index() >> stride_bits) & (count - 1); }
  KILN_DEVICE int first_thread() const { return thread_index() & ~(span() - stride()); }
};

// Merges `values`, element by element, over the lanes, of which the first `wanting` get the result. The whole
// block must call it. `exchange` is shared memory for N values a thread.
template <int Threads, class Merge, class T, int N>
KILN_DEVICE void reduce_across_lanes(Merge merge, T (&values)[N], Lanes lanes, T* exchange, int wanting) {
  const auto merge_in_warp = [&](int span) {
#pragma unroll 1
    for (int distance = lanes.stride(); distance < span; distance *= 2) {
#pragma unroll
      for (T& value : values) value = merge(value, exchange_in_warp(value, distance));
    }
  };
  merge_in_warp(minimum(lanes.span(), kWarpSize));

  // What is left lies `gap` apart. Lanes that share a warp share it out, and then merge once more.
  const int gap_bits = maximum(lanes.stride_bits, kWarpBits);
  const int gap = 1 << gap_bits;
  if (lanes.span() <= gap) return;
#pragma unroll
  for (int i = 0; i < N; ++i) exchange[i * Threads + thread_index()] = values[i];
  sync_block();
  const int in_warp = gap >> lanes.stride_bits;
  if (lanes.own() < maximum(wanting, in_warp)) {
    const int helpers = minimum(in_warp, lanes.span() >> gap_bits);
    const T* first = exchange + lanes.first_thread() + (lanes.own() & (helpers - 1)) * gap;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = first[i * Threads];
#pragma unroll 1
    for (int other = helpers * gap; other < lanes.span(); other += helpers * gap) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = merge(values[i], first[i * Threads + other]);
    }
    merge_in_warp(helpers << lanes.stride_bits);
  }
  sync_block();
}

}  // namespace kiln
