// Reduces each segment's rows to one. The work is cut by rows, so it takes as long however they fall to the
// segments.
//
// A thread walks down a run of rows with one chunk of columns, and a block's runs form a stretch. A segment
// is stored by whoever has its last row. Earlier runs pass their totals to it through shared memory, and
// earlier stretches through the mailbox, always in the same order.
//
// That order depends on where the segment lies. So with kWalksWholeSegments, a thread takes whole each
// segment that starts within its run.
#pragma once

#include "prelude/epilogue.cuh"
#include "prelude/mailbox.cuh"
#include "prelude/reducers.cuh"
#include "segments/segments.cuh"

namespace kiln {

template <class Config>
struct ReduceSegments {
  using Index = typename Config::Index;
  using Reducer = typename Config::Reducer;
  using Source = typename Config::Source;
  using Segment = typename Config::Segments::Segment;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;

  struct Totals {
    typename Reducer::State of[kWidth];
  };

  // Totals of each thread in shared memory, where neighbours use neighbouring banks.
  struct SharedTotals {
    typename Reducer::State states[kWidth * kThreads];

    KILN_DEVICE void put(const Totals& totals) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) states[i * kThreads + thread_index()] = totals.of[i];
    }

    KILN_DEVICE Totals of_thread(int thread) const {
      Totals totals;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) totals.of[i] = states[i * kThreads + thread];
      return totals;
    }
  };

  // One thread's part.
  struct Share {
    Lanes lanes;  // The block's threads that have these columns, from the top run down.
    Index stretch;
    Index top;    // Of the stretch.
    Index first;  // Of the run, which may lie beyond the rows.
    Index chunk;
    bool is_active;
    Coord<Index, Config::kTrailingRank> columns;
  };

  Space<Index, Config::kTrailingRank, kWidth> trailing;
  i64 side_by_side_bits;
  i64 run_length;
  i64 stretches;
  Divisor stretch_length;
  Divisor blocks_per_stretch;
  typename Config::Segments segments;
  Mailbox<Totals> mailbox;    // A slot for each chunk of each stretch.
  Source source;              // Indexed by (row, trailing axes). It may also store there.
  Epilogue<Config> epilogue;  // Indexed by (segment, trailing axes).

  KILN_DEVICE void run() const {
    const Share share = own_share();
    segments.open();

    __shared__ SharedTotals heads, tails;
    const Segment oldest = segments.find(share.top);
    const Segment opening = segments.find_from(oldest, share.first);
    Segment closing = opening;
    const Index end = share.first + Index(run_length);
    if constexpr (Config::kWalksWholeSegments) {
      walk(share, next_border(opening, share.first), next_border(opening, end), closing, heads);
      return store_empty_segments(share);
    }
    const Totals tail = carry(share, walk(share, share.first, end, closing, heads), closing, tails);
    const bool is_last_lane = share.lanes.own() == share.lanes.count - 1;
    if (is_last_lane && share.is_active && !segments.is_spare(closing) && closing.start < end) {
      mailbox.send(i64(share.stretch) * trailing.size() + share.chunk, tail);
    }

    Totals head = identity();
    if (ends_what_began_earlier(opening, share.first, end)) {
      head = heads.of_thread(thread_index());
      if (share.lanes.own() > 0) head = merged(tails.of_thread(thread_index() - share.lanes.stride()), head);
      if (opening.start >= share.top) {
        store(share, opening.number, head);
        head = identity();
      }
    }
    if (ends_what_began_earlier(oldest, share.top, share.top + Index(stretch_length.value))) {
      collect(share, oldest, head, heads);
    }
    store_empty_segments(share);
  }

  KILN_DEVICE Share own_share() const {
    const int bits = int(side_by_side_bits);
    const Lanes lanes = {kThreads >> bits, bits};
    const Index stretch = blocks_per_stretch.divide(Index(block_index()));
    const Index top = stretch * Index(stretch_length.value);
    const Index chunk =
        ((block_index() - stretch * Index(blocks_per_stretch.value)) << bits) + lanes.first_thread();
    return {lanes,
            stretch,
            top,
            top + lanes.own() * Index(run_length),
            chunk,
            chunk < trailing.size(),
            trailing.locate(minimum(chunk, trailing.size() - 1))};
  }

  KILN_DEVICE static Totals identity() {
    Totals totals;
#pragma unroll
    for (auto& total : totals.of) total = Reducer().identity();
    return totals;
  }

  KILN_DEVICE static Totals merged(Totals x, const Totals& y) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x.of[i] = Reducer()(x.of[i], y.of[i]);
    return x;
  }

  KILN_DEVICE bool ends_what_began_earlier(const Segment& segment, Index first, Index end) const {
    return !segments.is_spare(segment) && segment.start < first && segment.end <= end;
  }

  // The first row from `row` on at which no segment is cut. Spare rows may be cut anywhere.
  KILN_DEVICE Index next_border(const Segment& earlier, Index row) const {
    const Segment segment = segments.find_from(earlier, row);
    return segments.is_spare(segment) || segment.start == row ? row : segment.end;
  }

  KILN_DEVICE void store(const Share& share, Index segment, const Totals& totals) const {
    if (share.is_active) epilogue.store(join(Coord<Index, 1>{segment}, share.columns), totals.of);
  }

  // Stores the segments that lie within the run. `heads` gets the total of one that began earlier. It leaves
  // `segment` at the row after the run, and returns the run's share of that one.
  KILN_DEVICE Totals walk(const Share& share, Index begin, Index end, Segment& segment,
                          SharedTotals& heads) const {
    // Spare rows matter only to the stores.
    if (!Config::kStoresRows) begin = maximum(begin, segments.start(0));
    end = minimum(end, Config::kStoresRows ? segments.rows() : segments.start(segments.count()));
    const auto at = [&](Index row) {
      return GuardedCoord<Index, Config::kTrailingRank + 1>{join(Coord<Index, 1>{row}, share.columns),
                                                            share.is_active};
    };
    if (begin < end) segment = segments.find_from(segment, begin);
    Totals totals = identity();
#pragma unroll 1
    for (Index row = begin; row < end; row += kUnroll) {
      typename Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        inputs[u] = source.template load<kWidth>(at(minimum(row + u, end - 1)));
      }
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        if (row + u >= end) break;
        Totals terms;
        source.store(at(row + u), inputs[u], terms.of);
        totals = merged(totals, terms);
        if (row + u + 1 < segment.end) continue;
        if (segment.start < share.first) {
          heads.put(totals);
        } else if (!segments.is_spare(segment)) {
          store(share, segment.number, totals);
        }
        totals = identity();
        segment = segments.find_from(segment, row + u + 1);
      }
    }
    return totals;
  }

  // Adds to a run's share of `segment` those of the stretch's earlier runs, and leaves that in `tails`.
  KILN_DEVICE Totals carry(const Share& share, Totals tail, const Segment& segment,
                           SharedTotals& tails) const {
#pragma unroll 1
    for (int distance = 1;; distance *= 2) {
      tails.put(tail);
      sync_block();
      if (distance >= share.lanes.count) return tail;
      if (distance <= share.lanes.own() && segment.start < share.first - (distance - 1) * Index(run_length)) {
        tail = merged(tails.of_thread(thread_index() - distance * share.lanes.stride()), tail);
      }
      sync_block();
    }
  }

  // The whole block ends a segment that began in an earlier stretch. One lane brings this stretch's share.
  KILN_DEVICE void collect(const Share& share, const Segment& segment, Totals totals,
                           SharedTotals& exchange) const {
    const int lanes = share.lanes.count;
    const auto slot = [&](Index stretch) { return i64(stretch) * trailing.size() + share.chunk; };
#pragma unroll 1
    for (Index from = stretch_length.divide(segment.start) + share.lanes.own();
         from < share.stretch && share.is_active; from += 2 * lanes) {
      const bool has_second = from + lanes < share.stretch;
      Totals messages[2];
      const i64 slots[2] = {slot(from), slot(has_second ? from + lanes : from)};
      if (!mailbox.receive(slots, {true, has_second}, messages)) break;
      totals = merged(totals, has_second ? merged(messages[0], messages[1]) : messages[0]);
    }
    reduce_across_lanes<kThreads>(Reducer(), totals.of, share.lanes, exchange.states, 1);
    if (share.lanes.own() == 0) store(share, segment.number, totals);
  }

  // No walk meets them, and any number of them may lie between two rows.
  KILN_DEVICE void store_empty_segments(const Share& share) const {
#pragma unroll 1
    for (Index number = share.stretch * share.lanes.count + share.lanes.own(); number < segments.count();
         number += Index(stretches) * share.lanes.count) {
      if (segments.start(number) == segments.start(number + 1)) store(share, number, identity());
    }
  }
};

}  // namespace kiln
