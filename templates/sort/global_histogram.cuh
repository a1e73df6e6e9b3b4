// Adds integer weights to their bins in global memory, with atomics. Integers add up to the same in any
// order.
//
// Atomics on one address take turns. So a thread first adds up its runs of one bin, and a block keeps the
// first bins that it meets in shared memory. A frequent bin is almost surely among those.
#pragma once

#include "sort/stretch.cuh"

namespace kiln {

// A direct-mapped cache of totals. Shared memory has no 64-bit atomic addition, so a total is two words.
template <int SlotBits>
struct BinCache {
  static constexpr int kSlots = 1 << SlotBits;
  static constexpr u32 kFree = ~0U;

  u32 owners[kSlots], lows[kSlots], highs[kSlots];

  KILN_DEVICE void clear(int slot) {
    owners[slot] = kFree;
    lows[slot] = highs[slot] = 0;
  }

  // False if another bin has the slot. Blocks hash differently, so that no two bins collide in all of them.
  KILN_DEVICE bool add(u32 bin, u64 weight) {
    const u32 slot = bin * (0x9e3779b1U * (2 * block_index() + 1)) >> (32 - SlotBits);
    const u32 owner = compare_and_swap_in_shared(owners[slot], kFree, bin);
    if (owner != kFree && owner != bin) return false;
    const u64 low = u64(add_in_shared(lows[slot], u32(weight))) + u32(weight);
    if (const u32 high = u32(weight >> 32) + u32(low >> 32); high != 0) add_in_shared(highs[slot], high);
    return true;
  }

  KILN_DEVICE u64 total(int slot) const { return u64(highs[slot]) << 32 | lows[slot]; }
};

template <class Config>
struct GlobalHistogram {
  using Index = typename Config::Index;
  using Cache = BinCache<Config::kSlotBits>;
  static constexpr int kThreads = Config::kThreads;

  i64 length, stretch_length;
  typename Config::Source source;  // It gives a bin and a weight. With a weight of 0, the bin may be any.
  Tensor<u64, 1, 8> totals;

  KILN_DEVICE void run() const {
    __shared__ Cache cache;
    for (int slot = thread_index(); slot < Cache::kSlots; slot += kThreads) cache.clear(slot);
    sync_block();
    pdl_wait();
    add_stretch(cache);
    sync_block();
    for (int slot = thread_index(); slot < Cache::kSlots; slot += kThreads) {
      if (cache.total(slot) != 0) add_to_total(cache.owners[slot], cache.total(slot));
    }
  }

  KILN_DEVICE void add_to_total(u32 bin, u64 weight) const { add_in_global(totals.data + bin, weight); }

  KILN_DEVICE void add_stretch(Cache& cache) const {
    const Index begin = block_index() * Index(stretch_length);
    const Index end = Index(minimum(begin + stretch_length, length));
    Pair<u32, u64> run = {0, 0};
    const auto end_run = [&] {
      if (run.second != 0 && !cache.add(run.first, run.second)) add_to_total(run.first, run.second);
      run.second = 0;
    };
    const auto place = [](Coord<Index, 1> column) { return column; };
    visit_stretch<Config>(source, begin, end, place, [&](Pair<u32, i64> term, bool exists) {
      const auto [bin, weight] = term;
      if (bin != run.first) end_run();
      run = {bin, run.second + (exists ? weight : 0)};
    });
    end_run();
  }
};

}  // namespace kiln
