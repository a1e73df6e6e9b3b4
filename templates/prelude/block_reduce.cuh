// Reducers, and the one reduction across the threads of a block. The order is fixed, and so are the bits.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class T>
struct Sum {
  using Value = T;
  KILN_DEVICE T identity() const { return T{}; }
  KILN_DEVICE T operator()(T x, T y) const { return add(x, y); }
};

template <class T>
struct Max {
  using Value = T;
  KILN_DEVICE T identity() const { return lowest<T>(); }
  KILN_DEVICE T operator()(T x, T y) const { return maximum(x, y); }
};

template <class T>
struct Min {
  using Value = T;
  KILN_DEVICE T identity() const { return highest<T>(); }
  KILN_DEVICE T operator()(T x, T y) const { return minimum(x, y); }
};

constexpr int kWarpSize = 32;

template <class T>
KILN_DEVICE T exchange_in_warp(T value, int lane_mask) {
  u32 parts[(sizeof(T) + 3) / 4] = {};
  memcpy(parts, &value, sizeof(T));
#pragma unroll
  for (u32& part : parts) part = shuffle_xor(part, lane_mask);
  return bits_as<T>(parts);
}

// Combines `values`, element by element, over each team of Lanes threads that lie Stride apart, and
// gives every member the result. The whole block must call it, and only once unless it syncs in between.
template <int Threads, int Lanes, int Stride, class Reducer, class T, int N>
KILN_DEVICE void reduce_across_lanes(Reducer reducer, T (&values)[N]) {
  constexpr int kSpan = Lanes * Stride;
#pragma unroll
  for (int distance = Stride; distance < kSpan && distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (T& value : values) value = reducer(value, exchange_in_warp(value, distance));
  }

  constexpr int kStep = Stride > kWarpSize ? Stride : kWarpSize;
  if constexpr (kSpan > kStep) {
    __shared__ T partials[N][Threads];
    const int thread = thread_index();
#pragma unroll
    for (int i = 0; i < N; ++i) partials[i][thread] = values[i];
    sync_block();
    const int first = thread / kSpan * kSpan + thread % kStep;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = partials[i][first];
#pragma unroll
      for (int other = kStep; other < kSpan; other += kStep) {
        values[i] = reducer(values[i], partials[i][first + other]);
      }
    }
  }
}

}  // namespace kiln
