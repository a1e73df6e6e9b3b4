// An inclusive scan that reads its input once. A group of lanes holds one tile of a row in registers. By
// columns, its chunks lie across the scanned axis, and it scans a row for each of their elements.
//
// A row of several tiles uses a decoupled look-back whose order of additions is fixed. Tiles form *levels* of
// as many as a group has lanes. Each tile publishes its total, and reads those of the earlier tiles of its
// level. The last tile of a level publishes the carry into the next.
#pragma once

#include "prelude/block_scan.cuh"
#include "prelude/epilogue.cuh"
#include "prelude/mailbox.cuh"
#include "scan/operators.cuh"

namespace kiln {

template <class Config>
struct Scan {
  using Index = typename Config::Index;
  using Operator = typename Config::Operator;
  using Row = Coord<Index, Config::kRowRank>;
  static constexpr bool kByColumns = Config::kByColumns;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kColumns = kByColumns ? kWidth : 1;

  // A thread scans a run of neighbouring terms by itself. Along a row each chunk is a run, and the lanes of a
  // warp take turns at them, so that their accesses coalesce.
  static constexpr int kRuns = kByColumns ? 1 : kUnroll;
  static constexpr int kRunLength = kByColumns ? kUnroll : kWidth;

  struct States {
    typename Operator::State of[kColumns];
  };

  struct Combine {
    KILN_DEVICE States operator()(States x, const States& y) const {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) x.of[i] = Operator()(x.of[i], y.of[i]);
      return x;
    }
  };

  Space<Index, Config::kRowRank, kColumns> rows;
  i64 length;
  i64 lane_bits, stride_bits;
  i64 tiles;
  Divisor blocks_per_tile;
  i64 row_pitch, tile_pitch;  // Of the mailbox's slots. A row's carries follow its tiles.
  Mailbox<States> mailbox;    // The launch before has cleared it.
  typename Config::Source source;
  Epilogue<Config> epilogue;

  KILN_DEVICE static States identity() {
    States states;
#pragma unroll
    for (auto& state : states.of) state = Operator().identity();
    return states;
  }

  KILN_DEVICE Lanes lanes() const { return {1 << int(lane_bits), kByColumns ? int(stride_bits) : 0}; }

  KILN_DEVICE static auto at(Row row, Index place) {
    if constexpr (kByColumns) {
      return join(Coord<Index, 1>{place}, row);
    } else {
      return join(row, Coord<Index, 1>{place});
    }
  }

  KILN_DEVICE void run() const {
    const Lanes lanes = this->lanes();
    const Index tile = blocks_per_tile.divide(Index(block_index()));
    const int group =
        (thread_index() & -lanes.span()) >> int(lane_bits) | (thread_index() & (lanes.stride() - 1));
    const Index number =
        (block_index() - tile * Index(blocks_per_tile.value)) * (Config::kThreads >> int(lane_bits)) + group;
    const bool has_row = number < rows.size();
    const Row row = rows.locate(has_row ? number : 0);
    // From one of a thread's chunks to the next.
    const int in_warp = kByColumns ? 1 : minimum(lanes.count, kWarpSize);
    const int step = kByColumns ? 1 : in_warp * kWidth;
    const Index first = (tile * lanes.count + (lanes.own() & -in_warp)) * (kRuns * kRunLength) +
                        (lanes.own() & (in_warp - 1)) * kRunLength;
    pdl_wait();

    // What lies beyond the row's end comes after all that is stored, so it may be anything.
    typename Config::Source::template Inputs<kWidth> inputs[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      inputs[u] =
          source.template load<kWidth>(at(row, minimum(first + u * step, Index(length) - kWidth / kColumns)));
    }
    States states[kRuns][kRunLength];
#pragma unroll
    for (int i = 0; i < kUnroll * kWidth; ++i) {
      element(states, i) = source.apply(inputs[i / kWidth], i % kWidth);
    }

    States before_runs[kRuns];
    const States of_warp = scan_in_warp(states, before_runs);
    const Prefix<States> in_tile = prefix_across_warps(Combine(), identity(), of_warp, lanes, exchange(0));
    const States carry =
        tiles > 1 ? look_back(has_row ? number : 0, has_row, tile, in_tile.total) : identity();
    const States before_warp = Combine()(carry, in_tile.before);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const States before = Combine()(before_warp, before_runs[run]);
#pragma unroll
      for (States& state : states[run]) state = Combine()(before, state);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      decltype(Operator().finalize(Operator().identity())) results[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) results[i] = Operator().finalize(element(states, u * kWidth + i));
      if (has_row && first + u * step < Index(length)) epilogue.store(at(row, first + u * step), results);
    }
  }

  // They are numbered chunk by chunk.
  KILN_DEVICE static auto& element(States (&states)[kRuns][kRunLength], int i) {
    return states[i / kColumns / kRunLength][i / kColumns % kRunLength].of[i % kColumns];
  }

  KILN_DEVICE static States* exchange(int use) {
    __shared__ States slots[2][kByColumns ? Config::kThreads : Config::kThreads / kWarpSize];
    return slots[use];
  }

  // Scans each run, finds what comes before it within the warp, and returns the warp's total.
  KILN_DEVICE States scan_in_warp(States (&states)[kRuns][kRunLength], States (&before_runs)[kRuns]) const {
    States total = identity();
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int i = 1; i < kRunLength; ++i) states[run][i] = Combine()(states[run][i - 1], states[run][i]);
      const Prefix<States> prefix =
          prefix_in_warp(Combine(), identity(), states[run][kRunLength - 1], lanes());
      before_runs[run] = Combine()(total, prefix.before);
      total = Combine()(total, prefix.total);
    }
    return total;
  }

  // Returns the total of the row's earlier tiles.
  KILN_DEVICE States look_back(Index row, bool has_row, Index tile, const States& total) const {
    const Lanes lanes = this->lanes();
    const auto slot = [&](i64 number) { return row * row_pitch + number * tile_pitch; };
    const Index level = tile >> int(lane_bits);
    const int within = int(tile) & (lanes.count - 1);
    const bool sends = has_row && lanes.own() == 0 && tile + 1 < Index(tiles);
    if (sends) mailbox.send(slot(tile), total);

    // Lane 0 reads the carry into this level, and the next lanes each read one tile.
    const bool reads = has_row && (lanes.own() == 0 ? level > 0 : lanes.own() <= within);
    States received[] = {identity()};
    if (reads) {
      const i64 slots[] = {slot(lanes.own() == 0 ? tiles + level - 1 : tile - within + lanes.own() - 1)};
      mailbox.read(slots, {true}, received);
    }
    const States of_warp = prefix_in_warp(Combine(), identity(), received[0], lanes).total;
    const States carry = prefix_across_warps(Combine(), identity(), of_warp, lanes, exchange(1)).total;
    if (sends && within == lanes.count - 1) mailbox.send(slot(tiles + level), Combine()(carry, total));
    return carry;
  }
};

}  // namespace kiln
