// Top-k of long rows, in one launch that reads them once. Each block keeps a shortlist of one stretch of a
// row. If a row has several, the launch ends with a block for each row, which takes in their shortlists.
#pragma once

#include "prelude/mailbox.cuh"
#include "sort/shortlist.cuh"

namespace kiln {

template <class Config>
struct Select {
  using Index = typename Config::Index;
  using Entry = kiln::Entry<typename SortedRows<Config>::Key>;
  using Row = Coord<Index, Config::kRowRank>;
  using Shortlist = kiln::Shortlist<Entry, Config::kThreads>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;

  Space<Index, Config::kRowRank> rows;
  Divisor stretches;
  i64 stretch_length;
  Mailbox<Entry> mailbox;  // A shortlist for each block that reads.
  typename Config::Keys keys;
  SortedRows<Config> sorted;

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const Index block = block_index();
    const Index reading_blocks = rows.size() * Index(stretches.value);
    const bool reads = block < reading_blocks;
    const Index number = reads ? stretches.divide(block) : block - reading_blocks;
    const Row row = rows.locate(number);
    const int count = int(sorted.count);
    Shortlist shortlist(count);
    pdl_wait(/*launches_dependents=*/false);
    if (reads) {
      read(shortlist, row, (block - number * Index(stretches.value)) * Index(stretch_length));
    } else {
      receive(shortlist, i64(number) * stretches.value * count, int(stretches.value) * count);
    }
    pdl_launch_dependents();
    shortlist.finish();
#pragma unroll 1
    for (int rank = thread_index(); rank < count; rank += kThreads) {
      const Entry entry = Shortlist::entries()[rank];
      if (reads && stretches.value > 1) {
        mailbox.send(i64(block) * count + rank, entry);
      } else {
        sorted.store(row, rank, entry.key, entry.place);
      }
    }
  }

  KILN_DEVICE void read(Shortlist& shortlist, Row row, Index begin) const {
    const Index end = Index(minimum(begin + stretch_length, sorted.length));
#pragma unroll 1
    for (Index first = begin; first < end; first += kThreads * kUnroll * kWidth) {
      const auto column = [&](int u) { return first + (u * kThreads + thread_index()) * kWidth; };
      typename Config::Keys::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        inputs[u] = keys.template load<kWidth>(join(row, Coord<Index, 1>{minimum(column(u), end - kWidth)}));
      }
      Entry batch[kUnroll * kWidth];
#pragma unroll
      for (int i = 0; i < kUnroll * kWidth; ++i) {
        const Entry entry = {u32(column(i / kWidth)) + i % kWidth,
                             keys.apply(inputs[i / kWidth], i % kWidth)};
        batch[i] = column(i / kWidth) < end ? entry : Entry::padding();
      }
      shortlist.offer(batch);
    }
  }

  KILN_DEVICE void receive(Shortlist& shortlist, i64 first_slot, int total) const {
    constexpr int kAtOnce = 64 / sizeof(Entry);
#pragma unroll 1
    for (int first = 0; first < total; first += kAtOnce * kThreads) {
      i64 slots[kAtOnce];
      bool exists[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int own = first + i * kThreads + thread_index();
        exists[i] = own < total;
        slots[i] = first_slot + minimum(own, total - 1);
      }
      Entry batch[kAtOnce];
      mailbox.receive(slots, exists, batch);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) batch[i] = exists[i] ? batch[i] : Entry::padding();
      shortlist.offer(batch);
    }
  }
};

}  // namespace kiln
