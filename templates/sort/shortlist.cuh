// The best entries that a block has seen so far. Those that beat a bound are appended in shared memory. When
// that is full it is sorted and cut, which tightens the bound, so few entries of a long row get in at all.
//
// The order of appending depends on timing, and the set that is left at the end does not.
#pragma once

#include "sort/bitonic.cuh"
#include "sort/sorted.cuh"

namespace kiln {

// The whole block makes each call.
template <class Entry, int Threads>
class Shortlist {
  static constexpr int kItems = 8;
  static constexpr u32 kRoom = kItems * Threads;

 public:
  // `wanted` is half of the room at most.
  KILN_DEVICE explicit Shortlist(int wanted) : wanted_(wanted) {
    if (thread_index() == 0) size() = 0;
    sync_block();
  }

  KILN_DEVICE static Entry* entries() { return reinterpret_cast<Entry*>(dynamic_shared_memory()); }

  template <int N>
  KILN_DEVICE void offer(const Entry (&batch)[N]) {
    if (is_first_ && wanted_ < Threads / 2) bound_ = first_bound(batch);
    is_first_ = false;
    for (u32 waiting = ~0u;;) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (!(batch[i] < bound_) || (waiting >> i & 1) == 0) continue;
        const u32 slot = add_in_shared(size(), 1);
        if (slot < kRoom) entries()[slot] = batch[i];
        if (slot < kRoom) waiting &= ~(1u << i);
      }
      sync_block();
      const bool has_overflowed = size() > kRoom;
      sync_block();
      if (!has_overflowed) return;
      cut(wanted_);
      bound_ = entries()[wanted_ - 1];
    }
  }

  // The first `wanted` entries are then in order. Where there were fewer, padding follows them.
  KILN_DEVICE void finish() const { cut(wanted_); }

 private:
  KILN_DEVICE static u32& size() {
    __shared__ u32 appended;
    return appended;
  }

  // The threads' best entries bound the block's, and are far quicker to sort than a whole batch.
  template <int N>
  KILN_DEVICE Entry first_bound(const Entry (&batch)[N]) const {
    Entry best[] = {batch[0]};
#pragma unroll
    for (const Entry& entry : batch) best[0] = entry < best[0] ? entry : best[0];
    sort_across_lanes<Threads>(best, Threads, entries());
    __shared__ Entry found;
    if (thread_index() == wanted_) found = best[0];
    sync_block();
    return found;
  }

  KILN_OUTLINED static void cut(int wanted) {
    const int count = int(minimum(size(), kRoom));
    if (maximum(count, wanted) <= Threads) {
      sort_first<1>(count, wanted);
    } else {
      sort_first<kItems>(count, wanted);
    }
    if (thread_index() == 0) size() = wanted;
    sync_block();
  }

  template <int N>
  KILN_DEVICE static void sort_first(int count, int wanted) {
    int lanes = 1;
    while (lanes * N < maximum(count, wanted)) lanes *= 2;
    Entry own[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int slot = i * lanes + thread_index();
      own[i] = slot < count ? entries()[slot] : Entry::padding();
    }
    sync_block();
    sort_across_lanes<Threads>(own, lanes, entries());
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (thread_index() * N + i < wanted) entries()[thread_index() * N + i] = own[i];
    }
  }

  const int wanted_;
  Entry bound_ = Entry::padding();
  bool is_first_ = true;
};

}  // namespace kiln
