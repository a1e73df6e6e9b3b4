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

  // Chunks divide the rows, unless there is only one.
  enum : bool { kHasEdges = Config::kRank == 1 && kWidth > 1 };

  Space<Index, Config::kRank, kWidth> space;
  Formula formula;

  KILN_DEVICE void run() const {
    Cut<Index, kWidth> cut = {0, space.size(), 0};
    if constexpr (kHasEdges) cut = formula.out0.template cut<kWidth>(At{}, Index(space.row_length));
    const Index first = Index(block_index()) * (kThreads * kUnroll) + thread_index();
    const auto exists = [&](int u) { return first + u * kThreads < cut.chunks; };
    At at[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      at[u] = space.locate(first + u * kThreads);
      at[u].last() += cut.head;
    }
    pdl_wait();

    // Bandwidth comes from loads in flight, so all are issued before the first is used.
    typename Formula::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (exists(u)) inputs[u] = formula.template load<kWidth>(at[u]);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (exists(u)) formula.store(at[u], inputs[u]);
    }

    if constexpr (kHasEdges) {
      const At edge = {cut.edge(first)};
      if (first < cut.edges) formula.store(edge, formula.template load<1>(edge));
    }
  }
};

}  // namespace kiln
