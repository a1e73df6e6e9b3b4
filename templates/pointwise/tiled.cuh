// outputs = formula(inputs), where some inputs lie in another order than the outputs. A block reads its tile
// of those in their order into shared memory, and then computes the tile in the outputs' order.
//
// A tile's extents are powers of two, so an element's number in either order is a row of bit fields.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <int... Values>
struct List {
  KILN_DEVICE static constexpr int at(int i) {
    constexpr int kValues[] = {Values...};
    return kValues[i];
  }
};

// An element of the tensors, and where it and its neighbours along the last axis lie in a staged tile.
template <class Index, int Rank>
struct TileCoord : GuardedCoord<Index, Rank> {
  int place;
  int shift;  // Apart from `place`, since it is a constant that an instruction can hold.
  int pitch;
};

// One input's tile in shared memory.
template <class T>
struct Staged {
  i64 first_byte;

  template <class At>
  KILN_DEVICE T* address(At at) const {
    return reinterpret_cast<T*>(dynamic_shared_memory() + int(first_byte)) + at.place + at.shift;
  }

  template <int N>
  struct Chunk {
    T elements[N];

    KILN_DEVICE T operator[](int i) const { return elements[i]; }
  };

  template <int N, class At>
  KILN_DEVICE Chunk<N> load(At at) const {
    Chunk<N> chunk;
#pragma unroll
    for (int i = 0; i < N; ++i) chunk.elements[i] = address(at)[i * at.pitch];
    return chunk;
  }

  template <int N, class At>
  KILN_DEVICE void store(At at, const T (&values)[N]) const {
    *reinterpret_cast<Word<sizeof(values)>*>(address(at)) = bits_as<Word<sizeof(values)>>(values);
  }
};

template <class Config>
struct Tiled {
  using Index = typename Config::Index;
  using Extents = typename Config::Extents;
  using Pitches = typename Config::Pitches;
  enum : int { kRank = Config::kRank, kThreads = Config::kThreads };

  Space<Index, kRank> tiles;
  i64 shape[kRank];
  typename Config::Stage stage;  // Indexed in LoadOrder.
  typename Config::Formula formula;

  KILN_DEVICE void run() const {
    const auto tile = tiles.locate(block_index());
    pdl_wait();
    walk<typename Config::LoadOrder, Config::kLoadWidth, Config::kVolume>(tile, stage);
    sync_block();
    walk<typename Config::StoreOrder, Config::kWidth, Config::kMostHeld>(tile, formula);
  }

  // The tile's element `number`. Padding spreads what a warp reads across the rows over all the banks.
  template <class Order>
  KILN_DEVICE static TileCoord<int, kRank> locate(u32 number) {
    TileCoord<int, kRank> at = {};
#pragma unroll
    for (int i = kRank - 1; i >= 0; --i) {
      at.axis[i] = number % Extents::at(Order::at(i));
      at.place += at.axis[i] * Pitches::at(Order::at(i));
      number /= Extents::at(Order::at(i));
    }
    at.place += u32(at.place) / Config::kPadEvery * Config::kPad;
    return at;
  }

  // Beyond the tensors' edge a thread reads the edge again: the compiler would make conditional loads wait
  // for each other. It holds the inputs of MostHeld chunks at once.
  template <class Order, int Width, int MostHeld, class Formula>
  KILN_DEVICE void walk(Coord<Index, kRank> tile, const Formula& work) const {
    constexpr int kUnroll = Config::kVolume / (kThreads * Width);
    constexpr int kHeld = kUnroll < MostHeld ? kUnroll : MostHeld;
    const auto own = locate<Order>(thread_index() * Width);
    TileCoord<Index, kRank> at[kUnroll];
    typename Formula::template Inputs<Width> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      // It shares no bit with the thread's own number, so the two add up, and this one is a constant.
      const auto shift = locate<Order>(u * kThreads * Width);
      at[u].place = own.place;
      at[u].shift = shift.place;
      at[u].pitch = Pitches::at(Order::at(kRank - 1));
      at[u].exists = true;
#pragma unroll
      for (int i = 0; i < kRank; ++i) {
        const int axis = Order::at(i);
        const Index first = tile.axis[axis] * Extents::at(axis) + own.axis[i];
        const Index last = Index(shape[axis]) - (i == kRank - 1 ? Width : 1);
        at[u].axis[i] = Extents::at(axis) == 1 ? first : minimum(first + shift.axis[i], last);
        at[u].exists = at[u].exists && (Extents::at(axis) == 1 || shift.axis[i] <= last - first);
      }
      inputs[u] = work.template load<Width>(at[u]);
      if ((u + 1) % kHeld != 0) continue;
#pragma unroll
      for (int i = 0; i < kHeld; ++i) work.store(at[u + 1 - kHeld + i], inputs[u + 1 - kHeld + i]);
    }
  }
};

}  // namespace kiln
