// The one way to index a strided tensor. Threads move chunks: runs of elements along the last axis.
//
// These structs are kernel parameters. Every field is 8 bytes wide, so the host can lay them out as a
// list of words (runtime/plan/parameters.hpp) whatever the index type is.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class Index, int Rank>
struct Coord {
  Index axis[Rank];

  KILN_DEVICE Index& last() { return axis[Rank - 1]; }
};

template <class Index, int Outer, int Inner>
KILN_DEVICE Coord<Index, Outer + Inner> join(Coord<Index, Outer> outer, Coord<Index, Inner> inner) {
  Coord<Index, Outer + Inner> joined;
#pragma unroll
  for (int i = 0; i < Outer; ++i) joined.axis[i] = outer.axis[i];
#pragma unroll
  for (int i = 0; i < Inner; ++i) joined.axis[Outer + i] = inner.axis[i];
  return joined;
}

// Divides a non-negative index by multiplying; the GPU has no integer divider.
struct Divisor {
  i64 value;
  u64 multiplier;
  i64 shift;

  template <class Index>
  KILN_DEVICE Index divide(Index index) const {
    using Unsigned = decltype(wrapping(index));
    return Index((multiply_high(Unsigned(index), Unsigned(multiplier)) + Unsigned(index)) >> int(shift));
  }
};

// A shape whose rows are cut into chunks of Width elements, numbered in row-major order.
template <class Index, int Rank, int Width = 1>
struct Space {
  i64 chunk_count;
  i64 row_length;
  Divisor extents[Rank];

  KILN_DEVICE Index size() const { return Index(chunk_count); }

  KILN_DEVICE Coord<Index, Rank> locate(Index chunk) const {
    Coord<Index, Rank> at;
#pragma unroll
    for (int i = Rank - 1; i > 0; --i) {
      const Index outer = extents[i].divide(chunk);
      at.axis[i] = chunk - outer * Index(extents[i].value);
      chunk = outer;
    }
    at.axis[0] = chunk;
    at.last() *= Width;
    return at;
  }

  // False for the chunk at the end of a row that Width does not divide.
  KILN_DEVICE bool is_whole(Coord<Index, Rank> at) const {
    return Width == 1 || at.last() + Width <= Index(row_length);
  }
};

// How a tensor lies along its last axis: one of these two, or the number of bytes to which each of its
// contiguous chunks is aligned.
constexpr int kStrided = 0;
constexpr int kBroadcast = -1;

template <class T, int Rank, int Access = kStrided>
struct Tensor {
  using Element = T;
  static constexpr int kAccess = Access;

  T* data;
  i64 strides[Rank];

  // Holds what was loaded as raw words, so that nothing waits for a load until an element is used.
  template <int N>
  struct Chunk {
    static constexpr int kBytes = (Access == kBroadcast ? 1 : N) * sizeof(T);
    static constexpr int kWordBytes = Access <= 0 ? int(sizeof(T)) : Access < kBytes ? Access : kBytes;
    static constexpr int kWords = kBytes / kWordBytes;
    static constexpr int kPerWord = kWordBytes / sizeof(T);

    Word<kWordBytes> words[kWords];

    KILN_DEVICE T operator[](int i) const { return bits_as<T>(words, Access == kBroadcast ? 0 : i); }
  };

  template <class Index>
  KILN_DEVICE Index last_stride() const {
    return Access == kStrided ? Index(strides[Rank - 1]) : Index(Access != kBroadcast);
  }

  template <class Index>
  KILN_DEVICE T* address(Coord<Index, Rank> at) const {
    Index offset = at.last() * last_stride<Index>();
#pragma unroll
    for (int i = 0; i < Rank - 1; ++i) offset += at.axis[i] * Index(strides[i]);
    return data + offset;
  }

  template <int N, class Index>
  KILN_DEVICE Chunk<N> load(Coord<Index, Rank> at) const {
    const T* first = address(at);
    Chunk<N> chunk;
#pragma unroll
    for (int i = 0; i < Chunk<N>::kWords; ++i) {
      chunk.words[i] =
          load_global<Chunk<N>::kWordBytes>(first + i * Chunk<N>::kPerWord * last_stride<Index>());
    }
    return chunk;
  }

  template <int N, class Index>
  KILN_DEVICE void store(Coord<Index, Rank> at, const T (&values)[N]) const {
    T* first = address(at);
#pragma unroll
    for (int i = 0; i < Chunk<N>::kWords; ++i) {
      store_global(first + i * Chunk<N>::kPerWord * last_stride<Index>(),
                   bits_as<Word<Chunk<N>::kWordBytes>>(values, i));
    }
  }
};

template <class Operand, int N>
using Chunk = typename Operand::template Chunk<N>;

}  // namespace kiln
