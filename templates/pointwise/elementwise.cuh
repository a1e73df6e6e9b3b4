// outputs = formula(inputs), over any strides. Each thread takes kUnroll chunks, a block's width apart.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

// An input whose rows end in the middle of the outputs' chunks. It finds each element on its own.
template <class Source, class Shape>
struct Piecemeal {
  Source source;
  Shape shape;

  template <int N>
  using Chunk = Singles<Source, N>;

  template <int N, class Index>
  KILN_DEVICE Chunk<N> load(Coord<Index, 1> at) const {
    Chunk<N> chunk;
#pragma unroll
    for (int i = 0; i < N; ++i) chunk.elements[i] = source.template load<1>(shape.locate(at.last() + i));
    return chunk;
  }
};

// Count tensors that take turns in memory, as the parts of a 3-vector do. A chunk holds the elements of all,
// and moves in words of Bytes.
template <class T, int Rank, int Count, int Bytes>
struct Interleaved {
  Tensor<T, Rank> all;  // Its rows are Count times as long.

  // Only whole chunks are aligned.
  template <int N>
  using Wide = Tensor<T, Rank, N == 1 ? int(sizeof(T)) : Bytes>;

  template <int N>
  using Chunk = typename Wide<N>::template Chunk<N * Count>;

  template <int Width, class Index>
  KILN_DEVICE Cut<Index, Width> cut(Coord<Index, Rank> /*at*/, Index length) const {
    return {0, length / Width, length % Width};
  }

  template <int N, class Index>
  KILN_DEVICE Chunk<N> load(Coord<Index, Rank> at) const {
    at.last() *= Count;
    return bits_as<Wide<N>>(all).template load<N * Count>(at);
  }

  template <int Elements, class Index>
  KILN_DEVICE void store(Coord<Index, Rank> at, const T (&values)[Elements]) const {
    at.last() *= Count;
    bits_as<Wide<Elements / Count>>(all).store(at, values);
  }
};

template <class Config>
struct Elementwise {
  using Index = typename Config::Index;
  using Formula = typename Config::Formula;
  using At = Coord<Index, Config::kRank>;
  enum : int { kThreads = Config::kThreads, kWidth = Config::kWidth, kUnroll = Config::kUnroll };

  // Chunks then start where the first output is aligned in each row. The elements at both ends of a row fall
  // to the threads of its first chunks.
  enum : bool { kHasEdges = Config::kPeels && kWidth > 1, kIsOneRow = Config::kRank == 1 };

  Space<Index, Config::kRank, kWidth> space;
  Formula formula;

  KILN_DEVICE void run() const {
    const Index first = Index(block_index()) * (kThreads * kUnroll) + thread_index();
    At at[kUnroll];
    bool exists[kUnroll];
    bool has_edge = false;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      at[u] = space.locate(first + u * kThreads);
      exists[u] = (kHasEdges && kIsOneRow) || first + u * kThreads < space.size();
      if constexpr (kHasEdges) {
        const auto cut = cut_of(at[u]);
        has_edge |= (u == 0 || !kIsOneRow) && at[u].last() < cut.edges * kWidth;
        exists[u] &= at[u].last() < cut.chunks * kWidth;
        at[u].last() += cut.head;
      }
    }
    pdl_wait();

    // Bandwidth comes from loads in flight, so all are issued before the first is used.
    typename Formula::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (exists[u]) inputs[u] = formula.template load<kWidth>(at[u]);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (exists[u]) formula.store(at[u], inputs[u]);
    }

    if constexpr (kHasEdges) {
#pragma unroll 1
      for (int u = 0; has_edge && u < (kIsOneRow ? 1 : kUnroll); ++u) store_edge(first + u * kThreads);
    }
  }

  KILN_DEVICE Cut<Index, kWidth> cut_of(At at) const {
    at.last() = 0;
    return formula.out0.template cut<kWidth>(at, Index(space.row_length));
  }

  KILN_DEVICE void store_edge(Index chunk) const {
    At at = space.locate(chunk);
    const auto cut = cut_of(at);
    const Index number = Index(wrapping(at.last()) / kWidth);
    at.last() = cut.edge(number);
    if (number < cut.edges && (kIsOneRow || chunk < space.size())) {
      formula.store(at, formula.template load<1>(at));
    }
  }
};

}  // namespace kiln
