// An output of a row program that is reduced over the rows. Each of a block's groups keeps a row of totals in
// dynamic shared memory, where a column belongs to one thread. The block then merges those, and writes one
// part for a later kernel to finish.
#pragma once

#include "prelude/reducers.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

template <class Reducer, int Rank>
struct ColumnTotals {
  using T = typename Reducer::State;

  Tensor<T, Rank, sizeof(T)> first_part;  // It does not move from row to row.
  i64 parts;                              // One for each block.
  i64 columns;
  i64 lane_bits;
  i64 first_byte;

  KILN_DEVICE T* totals() const { return reinterpret_cast<T*>(dynamic_shared_memory() + int(first_byte)); }

  // The whole block calls this, and `write`.
  template <int Threads>
  KILN_DEVICE void clear() const {
#pragma unroll 1
    for (int i = thread_index(); i < (Threads >> lane_bits) * int(columns); i += Threads) {
      totals()[i] = Reducer().identity();
    }
    sync_block();
  }

  template <int N, class Index>
  KILN_DEVICE void store(GuardedCoord<Index, Rank> at, const T (&values)[N]) const {
    if (!at.exists) return;
    const int first = (thread_index() >> lane_bits) * int(columns) + int(first_part.offset(at));
    auto& own = *reinterpret_cast<Word<sizeof(values)>*>(totals() + first);
    const auto earlier = own;
    T merged[N];
#pragma unroll
    for (int i = 0; i < N; ++i) merged[i] = Reducer()(bits_as<T>(earlier, i), values[i]);
    own = bits_as<Word<sizeof(values)>>(merged);
  }

  template <int Threads>
  KILN_DEVICE void write() const {
    sync_block();
#pragma unroll 1
    for (int column = thread_index(); column < int(columns); column += Threads) {
      T total = totals()[column];
#pragma unroll 1
      for (int group = 1; group < Threads >> lane_bits; ++group) {
        total = Reducer()(total, totals()[group * int(columns) + column]);
      }
      store_global(first_part.data + block_index() * columns + column, bits_as<Word<sizeof(T)>>(total));
    }
  }
};

}  // namespace kiln
