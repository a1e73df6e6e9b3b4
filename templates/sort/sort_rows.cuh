// Sorts rows that fit in a block's registers. Short rows share a block. If only a few of a short row are
// wanted, its lanes pick those one by one, and never touch shared memory.
#pragma once

#include "prelude/reducers.cuh"
#include "sort/bitonic.cuh"
#include "sort/sorted.cuh"

namespace kiln {

template <class Config>
struct SortRows {
  using Index = typename Config::Index;
  using Entry = kiln::Entry<typename SortedRows<Config>::Key>;
  using Row = Coord<Index, Config::kRowRank>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kItems = Config::kItems;

  Space<Index, Config::kRowRank> rows;
  i64 lane_bits;  // Of the threads that share a row.
  typename Config::Keys keys;
  SortedRows<Config> sorted;

  KILN_DEVICE void run() const {
    const Lanes lanes = {1 << int(lane_bits)};
    const Index number =
        Index(block_index()) * (kThreads >> int(lane_bits)) + (thread_index() >> int(lane_bits));
    const Row row = rows.locate(minimum(number, rows.size() - 1));
    const int count = number < rows.size() ? int(sorted.count) : 0;
    pdl_wait();

    Entry entries[kItems];
    load(entries, row, lanes);
    if constexpr (Config::kSelects) {
      const Entry own = select(entries, lanes);
      if (lanes.own() < count) sorted.store(row, lanes.own(), own.key, own.place);
    } else {
      sort_across_lanes<kThreads>(entries, lanes.count, exchange());
      store(entries, row, lanes, count);
    }
  }

  KILN_DEVICE static Entry* exchange() { return reinterpret_cast<Entry*>(dynamic_shared_memory()); }

  KILN_DEVICE void load(Entry (&entries)[kItems], Row row, Lanes lanes) const {
    const int length = int(sorted.length);
    typename Config::Keys::template Inputs<1> inputs[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      inputs[i] = keys.template load<1>(
          join(row, Coord<Index, 1>{minimum(i * lanes.count + lanes.own(), length - 1)}));
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int place = i * lanes.count + lanes.own();
      entries[i] = place < length ? Entry{u32(place), keys.apply(inputs[i], 0)} : Entry::padding();
    }
  }

  // Each lane keeps its entries as a sorted queue. Lane r returns the winner of round r.
  KILN_DEVICE Entry select(Entry (&entries)[kItems], Lanes lanes) const {
    sort_in_thread<kItems>(entries);
    Entry own = Entry::padding();
#pragma unroll 1
    for (int round = 0; round < int(sorted.count); ++round) {
      Entry best = entries[0];
#pragma unroll
      for (int distance = 1; distance < kWarpSize; distance *= 2) {
        const Entry other = exchange_in_warp(best, distance);
        if (distance < lanes.count && other < best) best = other;
      }
      if (lanes.own() == round) own = best;
      const bool has_won = entries[0].place == best.place;
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (has_won) entries[i] = i + 1 < kItems ? entries[(i + 1) % kItems] : Entry::padding();
      }
    }
    return own;
  }

  // Through shared memory, so that neighbouring lanes store neighbouring results.
  KILN_DEVICE void store(const Entry (&entries)[kItems], Row row, Lanes lanes, int count) const {
    constexpr int kPitch = kThreads + 2;
#pragma unroll
    for (int i = 0; i < kItems; ++i) exchange()[i * kPitch + thread_index()] = entries[i];
    sync_block();
#pragma unroll 2
    for (int rank = lanes.own(); rank < count; rank += lanes.count) {
      const Entry entry = exchange()[u32(rank) % kItems * kPitch + lanes.first_thread() + u32(rank) / kItems];
      sorted.store(row, rank, entry.key, entry.place);
    }
  }
};

}  // namespace kiln
