// A bitonic sorting network over registers. Each merge first compares mirrored places, so every comparison
// puts the smaller entry first, and no step needs a direction.
#pragma once

#include "prelude/block_reduce.cuh"

namespace kiln {

// Orders each pair of a thread's entries whose numbers differ by the bits of `mask`.
template <class T, int N>
KILN_DEVICE void order_in_thread(T (&entries)[N], int mask) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if ((i ^ mask) < i) continue;
    const T first = entries[i];
    const T second = entries[i ^ mask];
    const bool swaps = second < first;
    entries[i] = swaps ? second : first;
    entries[i ^ mask] = swaps ? first : second;
  }
}

// Sorts each run of `Size` entries that is bitonic.
template <int Size, class T, int N>
KILN_DEVICE void merge_in_thread(T (&entries)[N]) {
#pragma unroll
  for (int distance = Size / 2; distance > 0; distance /= 2) order_in_thread(entries, distance);
}

template <int Size, class T, int N>
KILN_DEVICE void sort_in_thread(T (&entries)[N]) {
  if constexpr (Size > 1) {
    sort_in_thread<Size / 2>(entries);
    order_in_thread(entries, Size - 1);
    merge_in_thread<Size / 2>(entries);
  }
}

// Orders each entry with one of the thread whose number differs by the bits of `mask`.
template <int Threads, bool IsMirrored, class T, int N>
KILN_DEVICE void order_across_threads(T (&entries)[N], int mask, T* exchange) {
  const int partner = thread_index() ^ mask;
  T others[N];
  if (mask < kWarpSize) {
#pragma unroll
    for (int i = 0; i < N; ++i) others[i] = exchange_in_warp(entries[i], mask);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) exchange[i * Threads + thread_index()] = entries[i];
    sync_block();
#pragma unroll
    for (int i = 0; i < N; ++i) others[i] = exchange[i * Threads + partner];
    sync_block();
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const T other = others[IsMirrored ? N - 1 - i : i];
    if ((other < entries[i]) == (thread_index() < partner)) entries[i] = other;
  }
}

// Sorts the entries of each `lanes` neighbouring threads, of which the first then has the first N. The whole
// block calls it. `exchange` is shared memory for N entries a thread.
template <int Threads, class T, int N>
KILN_DEVICE void sort_across_lanes(T (&entries)[N], int lanes, T* exchange) {
  sort_in_thread<N>(entries);
#pragma unroll 1
  for (int size = 2; size <= lanes; size *= 2) {
    order_across_threads<Threads, true>(entries, size - 1, exchange);
#pragma unroll 1
    for (int distance = size / 4; distance > 0; distance /= 2) {
      order_across_threads<Threads, false>(entries, distance, exchange);
    }
    merge_in_thread<N>(entries);
  }
}

}  // namespace kiln
