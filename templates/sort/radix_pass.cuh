// One pass of a radix sort: a stable reordering of each row by one byte of its keys, the lowest first.
//
// histogram.cuh has counted the digits of each tile. A block ranks its tile's keys, groups them by digit in
// shared memory, and writes each group as one run. No block waits for another.
#pragma once

#include "prelude/block_scan.cuh"
#include "prelude/reducers.cuh"
#include "sort/sorted.cuh"

namespace kiln {

// Where a pass leaves its rows for the next.
template <class Key, class Place, int Rank>
struct PartlySorted {
  i64 count;
  Tensor<Key, Rank, sizeof(Key)> keys;
  Tensor<Place, Rank, sizeof(Place)> places;

  template <class Row, class Index>
  KILN_DEVICE void store(Row row, Index rank, Key key, Place place) const {
    keys.template store<1>(join(row, Coord<Index, 1>{rank}), {key});
    places.template store<1>(join(row, Coord<Index, 1>{rank}), {place});
  }
};

template <class Config>
struct RadixPass {
  using Index = typename Config::Index;
  using Key = typename Config::Key;
  using Place = typename Config::Place;
  using Row = Coord<Index, Config::kRowRank>;
  static constexpr int kDigits = 256;  // A thread looks after each.
  static constexpr int kWarps = kDigits / kWarpSize;
  static constexpr int kItems = Config::kItems;
  static constexpr int kTile = kItems * kDigits;

  Space<Index, Config::kRowRank> rows;
  Divisor tiles;
  i64 length, shift;
  typename Config::Counts
      counts;  // [row, tile, digit]. If kIsScanned, each takes in those of the earlier tiles.
  typename Config::Keys keys;
  typename Config::Places places;
  typename Config::Sink sink;

  struct Shared {
    Key keys[kTile];
    Place places[kTile];
    u32 slots[kWarps][kDigits];  // First a warp's counts, and then where its keys of each digit start.
    Index shifts[kDigits];       // From a slot to a rank in the row.
  };

  KILN_DEVICE static Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared_memory()); }
  KILN_DEVICE u32 digit_of(Key key) const { return u32(key >> int(shift)) % kDigits; }

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const Index number = tiles.divide(Index(block_index()));
    const Index tile = block_index() - number * Index(tiles.value);
    const Row row = rows.locate(number);
    const int size = int(minimum<Index>(Index(length) - tile * kTile, kTile));
    const int warp = thread_index() / kWarpSize;
    const auto own = [&](int i) { return (warp * kItems + i) * kWarpSize + thread_index() % kWarpSize; };
    const auto at = [&](int i) {
      return join(row, Coord<Index, 1>{tile * kTile + minimum(own(i), size - 1)});
    };
#pragma unroll
    for (int other = 0; other < kWarps; ++other) shared().slots[other][thread_index()] = 0;
    sync_block();
    pdl_wait();

    typename Config::Keys::template Inputs<1> inputs[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) inputs[i] = keys.template load<1>(at(i));
    const Prefix<Index> in_row = count_in_row(number, tile);
    // Keys beyond the row have the last digit, and stay behind all the others.
    Key own_keys[kItems];
    u32 ranks[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      own_keys[i] = own(i) < size ? keys.apply(inputs[i], 0) : ~Key(0);
      ranks[i] = rank_in_warp(shared().slots[warp], digit_of(own_keys[i]));
    }
    Place own_places[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) own_places[i] = Place(places.template load<1>(at(i))[0]);
    place_digits(in_row);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const u32 slot = shared().slots[warp][digit_of(own_keys[i])] + ranks[i];
      shared().keys[slot] = own_keys[i];
      shared().places[slot] = own_places[i];
    }
    sync_block();
#pragma unroll 4
    for (int slot = thread_index(); slot < size; slot += kDigits) {
      const Key key = shared().keys[slot];
      const Index rank = shared().shifts[digit_of(key)] + slot;
      if (rank < Index(sink.count)) sink.store(row, rank, key, shared().places[slot]);
    }
  }

  // Of this thread's digit.
  KILN_DEVICE Prefix<Index> count_in_row(Index row, Index tile) const {
    const auto count = [&](Index of) {
      return Index(counts.template load<1>(Coord<i64, 3>{row, of, thread_index()})[0]);
    };
    if constexpr (Config::kIsScanned) {
      return {tile > 0 ? count(tile - 1) : 0, count(Index(tiles.value) - 1)};
    } else {
      Prefix<Index> sums = {};
#pragma unroll 8
      for (Index other = 0; other < Index(tiles.value); ++other) {
        if (other == tile) sums.before = sums.total;
        sums.total += count(other);
      }
      return sums;
    }
  }

  // Among the warp's keys of this digit so far.
  KILN_DEVICE static u32 rank_in_warp(u32 (&counters)[kDigits], u32 digit) {
    const u32 peers = lanes_with_same_byte(digit);
    const u32 earlier = count_bits(peers & ((1u << thread_index() % kWarpSize) - 1));
    const u32 before = counters[digit];
    sync_warp();
    if (earlier == 0) counters[digit] = before + count_bits(peers);
    sync_warp();
    return before + earlier;
  }

  KILN_DEVICE static void place_digits(Prefix<Index> in_row) {
    const Index start_in_row = prefix_in_block<kDigits>(Sum<Index>(), in_row.total).before + in_row.before;
    u32 in_tile = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) in_tile += shared().slots[warp][thread_index()];
    u32 slot = prefix_in_block<kDigits>(Sum<u32>(), in_tile).before;
    shared().shifts[thread_index()] = start_in_row - Index(slot);
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const u32 count = shared().slots[warp][thread_index()];
      shared().slots[warp][thread_index()] = slot;
      slot += count;
    }
    sync_block();
  }
};

}  // namespace kiln
