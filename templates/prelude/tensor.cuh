// The one way to index a strided tensor. Threads move chunks: runs of elements along the last axis,
// which become vectorised loads and stores where alignment allows.
//
// A formula is generated from the program. `load<N>(at)` starts the loads of a chunk of each of its inputs.
// Then `apply(inputs, i)` computes element i, or `store(at, inputs)` computes and writes the whole chunk.
//
// These structs are kernel parameters. Every field is 8 bytes wide, so the host can lay them out as a
// list of words (runtime/codegen/parameters.hpp) whatever the index type is.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class Index, int Rank>
struct Coord {
  Index axis[Rank];

  KILN_DEVICE Index& last() { return axis[Rank - 1]; }
};

// Where a thread stands in for one beyond the edge: it reads there, but its stores are dropped.
template <class Index, int Rank>
struct GuardedCoord : Coord<Index, Rank> {
  bool exists;
};

// A load here does not check its indices. The formula's `check` must follow.
template <class Index, int Rank>
struct UncheckedCoord : Coord<Index, Rank> {};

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
};

// A row as whole chunks that start at `head`, and the single elements at both its ends.
template <class Index, int Width>
struct Cut {
  Index head;
  Index chunks;
  Index edges;

  KILN_DEVICE Index edge(Index number) const { return number < head ? number : number + chunks * Width; }
};

// How a tensor lies along its last axis: one of these two, or the number of bytes to which each of its
// contiguous chunks is aligned.
enum : int { kStrided = 0, kBroadcast = -1 };

// Bit i of Repeats says that the stride of axis i is 0. The compiler then loads an element once for all the
// items along that axis, and works once on it.
template <class T, int Rank, int Access = kStrided, int Repeats = 0>
struct Tensor {
  T* data;
  i64 strides[Rank];

  // Holds what was loaded as raw words, so that nothing waits for a load until an element is used.
  template <int N>
  struct Chunk {
    enum : int {
      kBytes = (Access == kBroadcast ? 1 : N) * sizeof(T),
      kWordBytes = Access <= 0       ? int(sizeof(T))
                   : Access < kBytes ? Access
                                     : kBytes,
      kWords = kBytes / kWordBytes,
      kPerWord = kWordBytes / sizeof(T),
    };

    Word<kWordBytes> words[kWords];

    KILN_DEVICE T operator[](int i) const { return bits_as<T>(words, Access == kBroadcast ? 0 : i); }
  };

  template <int N>
  using WordOf = Word<Chunk<N>::kWordBytes>;

  template <class Index>
  KILN_DEVICE Index last_stride() const {
    return Access == kStrided ? Index(strides[Rank - 1]) : Index(Access != kBroadcast);
  }

  template <class Index>
  KILN_DEVICE Index offset(Coord<Index, Rank> at) const {
    Index offset = at.last() * last_stride<Index>();
#pragma unroll
    for (int i = 0; i < Rank - 1; ++i) offset += (Repeats >> i & 1) != 0 ? 0 : at.axis[i] * Index(strides[i]);
    return offset;
  }

  template <class Index>
  KILN_DEVICE T* address(Coord<Index, Rank> at) const {
    return data + offset(at);
  }

  // Cuts the contiguous row that starts at `at` so that its chunks are aligned.
  template <int Width, class Index>
  KILN_DEVICE Cut<Index, Width> cut(Coord<Index, Rank> at, Index length) const {
    const u32 to_boundary = (0 - u32(reinterpret_cast<u64>(address(at)))) / sizeof(T) % Width;
    const Index head = minimum(Index(to_boundary), length);
    const auto chunks = Index(wrapping(length - head) / Width);
    return {head, chunks, length - chunks * Width};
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
    for_each_word(at, values, [](T* to, WordOf<N> word) { store_global(to, word); });
  }

  template <int N, class Index>
  KILN_DEVICE void store(GuardedCoord<Index, Rank> at, const T (&values)[N]) const {
    for_each_word(at, values, [&](T* to, WordOf<N> word) { store_global_if(at.exists, to, word); });
  }

  template <int N, class Index, class Visit>
  KILN_DEVICE void for_each_word(Coord<Index, Rank> at, const T (&values)[N], Visit visit) const {
    T* first = address(at);
#pragma unroll
    for (int i = 0; i < Chunk<N>::kWords; ++i) {
      visit(first + i * Chunk<N>::kPerWord * last_stride<Index>(), bits_as<WordOf<N>>(values, i));
    }
  }
};

// A tensor that lies nowhere: each element's value is its offset. If IsInFours, each chunk counts up from a
// multiple of 4, and the compiler is told so.
template <class T, int Rank, bool IsInFours = false>
struct Positions {
  i64 origin;
  i64 strides[Rank];

  template <int N>
  struct Chunk {
    T first, stride;

    KILN_DEVICE T operator[](int i) const {
      if constexpr (IsInFours && N % 4 == 0) return ((first + i / 4 * 4) & ~T(3)) | i % 4;
      return first + i * stride;
    }
  };

  template <int N, class Index>
  KILN_DEVICE Chunk<N> load(Coord<Index, Rank> at) const {
    Index offset = 0;
#pragma unroll
    for (int i = 0; i < Rank; ++i) offset += at.axis[i] * Index(strides[i]);
    return {T(origin + offset), T(strides[Rank - 1])};
  }
};

// A chunk whose elements were each loaded on their own.
template <class Source, int N>
struct Singles {
  typename Source::template Chunk<1> elements[N];

  KILN_DEVICE auto operator[](int i) const { return elements[i][0]; }
};

// A small kernel spends much of its time on its first read of each line of parameters. This moves those reads
// to where the previous kernel still runs.
template <class Kernel>
KILN_DEVICE void prefetch_parameters(const Kernel& kernel) {
  constexpr int kWords = sizeof(Kernel) / 4;
  constexpr int kWordsPerLine = 16;
  u32 touched = bits_as<u32>(kernel, kWords - 1);
#pragma unroll
  for (int word = 0; word < kWords; word += kWordsPerLine) touched ^= bits_as<u32>(kernel, word);
  finish_computing(touched);
}

// For exact shapes: a word that is set here is a constant to the compiler.
template <class Kernel>
KILN_DEVICE void set_word(Kernel& kernel, int word, u64 value) {
  memcpy(reinterpret_cast<char*>(&kernel) + word * sizeof(value), &value, sizeof(value));
}

template <class Operand, int N>
using Chunk = typename Operand::template Chunk<N>;

}  // namespace kiln
