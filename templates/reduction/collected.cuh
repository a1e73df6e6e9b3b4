// A contiguous output whose rows are too short or too odd for wide stores. Narrow stores would each go on to
// L2, so a block collects its stretch of the output in dynamic shared memory, and then writes that in chunks.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <class Index, class T, int Rank>
struct Collected {
  static constexpr int kWidth = 16 / sizeof(T);

  Tensor<T, Rank, sizeof(T)> tensor;
  i64 size;
  i64 stretch;  // Block n has the nth of these.

  KILN_DEVICE Index first() const { return Index(block_index()) * Index(stretch); }

  // It is out of alignment by as much as the stretch is.
  KILN_DEVICE T* buffer() const {
    return reinterpret_cast<T*>(dynamic_shared_memory() +
                                u32(reinterpret_cast<u64>(tensor.data + first())) % 16);
  }

  // Each thread has a spare chunk past the stretch, which costs less than a branch.
  template <int N>
  KILN_DEVICE void store(GuardedCoord<Index, Rank> at, const T (&values)[N]) const {
    using Chunk = Word<N * sizeof(T)>;
    const int place = at.exists ? int(tensor.offset(at) - first()) : int(stretch) + N * thread_index();
    *reinterpret_cast<Chunk*>(buffer() + place) = bits_as<Chunk>(values);
  }

  // The whole block calls it.
  template <int Threads>
  KILN_DEVICE void write() const {
    const Tensor<T, 1, 16> own = {tensor.data + first()};
    const auto cut =
        own.template cut<kWidth>(Coord<int, 1>{}, int(minimum(Index(stretch), Index(size) - first())));
    sync_block();
#pragma unroll 1
    for (int chunk = thread_index(); chunk < cut.chunks; chunk += Threads) {
      const int at = cut.head + chunk * kWidth;
      store_global(own.data + at, *reinterpret_cast<const Word<16>*>(buffer() + at));
    }
    if (const int at = cut.edge(thread_index()); thread_index() < cut.edges) {
      store_global(own.data + at, bits_as<Word<sizeof(T)>>(buffer()[at]));
    }
  }
};

}  // namespace kiln
