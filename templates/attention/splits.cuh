// Splits the keys evenly among a fixed number of blocks, whatever the lengths are on the device.
//
// The tiles of keys of all tiles of queries form one line, of which each block takes an equal stretch. Where
// a tile of queries lies across a border, each of its blocks writes a *part*, and merge_splits.cuh finishes
// it.
#pragma once

#include "attention/partial.cuh"
#include "prelude/block_scan.cuh"

namespace kiln {

// A tile of queries, and the blocks that share it.
struct alignas(16) Span {
  int slot, pack;
  int first_block;
  int parts;  // 0 unless there are several.
};

struct Parts {
  Tensor<Denominator<f32>, 2> denominators;  // [part, row]
  Tensor<f32, 3, 16> sums;                   // [part, row, column]

  // A block writes two at most: of a tile that began before it, and of the tile of its span.
  KILN_DEVICE static int place_of(int first_block, int part) {
    return 2 * (first_block + part) + (part == 0);
  }

  KILN_DEVICE Partial load(int place, int within, int column) const {
    const auto chunk = sums.load<4>(Coord<int, 3>{place, within, column});
    return {denominators.load<1>(Coord<int, 2>{place, within})[0], {chunk[0], chunk[1], chunk[2], chunk[3]}};
  }
};

template <class Config>
struct PartWriter {
  const Parts& parts;
  int place;

  struct RowWriter {
    const Parts& parts;
    GuardedCoord<i64, 2> row;

    KILN_DEVICE void store(int column, bool exists, const f32 (&sums)[4]) const {
      parts.sums.store(GuardedCoord<i64, 3>{join(row, Coord<i64, 1>{column}), row.exists && exists}, sums);
    }
  };

  KILN_DEVICE RowWriter begin_row(const SlabContext<Config>& context, int within,
                                  Denominator<f32> denominator, bool is_leader) const {
    const GuardedCoord<i64, 2> row = {{place, within}, within < context.tile.rows.size()};
    parts.denominators.template store<1>(GuardedCoord<i64, 2>{row, row.exists && is_leader}, {denominator});
    return {parts, row};
  }
};

// What a block does of one tile of queries.
struct Share {
  QueryTile tile;
  Interval key_tiles;
  int place;  // Of its part. It is negative if the block has all the keys.
};

// The line is shorter than 2^30 units.
template <class Config>
struct Splits {
  i64 blocks, slots, packs;
  Tensor<Span, 1> spans;  // Of each tile if they are fewer than the blocks, and else of each block's last.
  Parts parts;

  // The whole block calls this, and `visit` is given each share.
  template <class Visit>
  KILN_DEVICE void for_each(const Attention<Config>& attention, Visit visit) const {
    const Stretch own = find_stretch(attention);
    const int begin = block_index() * own.length;
    const int end = begin + own.length;
    Span span = {};
    int at = own.start_of_slot;
#pragma unroll 1
    for (int slot = own.slot; slot < int(slots) && at < end; ++slot) {
      const int units = units_of(attention, slot);
      const int first_pack = at < begin ? quotient(begin - at, units) : 0;
      at += first_pack * units;
#pragma unroll 1
      for (int pack = first_pack; pack < int(packs) && at < end; ++pack, at += units) {
        const QueryTile tile = attention.sequences.tile(slot, pack);
        const bool began_earlier = at < begin;
        const bool goes_on = at + units > end;
        const int before = attention.key_tiles_of(tile).begin - 1;
        const Interval key_tiles = {before + maximum(begin - at, 1), before + minimum(end - at, units)};
        const int place = began_earlier ? Parts::place_of(block_index() - 1, 1)
                          : goes_on     ? Parts::place_of(block_index(), 0)
                                        : -1;
        if (tile.exists()) visit(Share{tile, key_tiles, place});
        if (began_earlier) continue;
        const int count = quotient(at + units - 1 - begin, own.length) + 1;
        span = {slot, pack, block_index(), goes_on && tile.exists() ? count : 0};
        if (lists_tiles()) list(slot * int(packs) + pack, span);
      }
    }
    if (!lists_tiles()) list(block_index(), span);
  }

  KILN_DEVICE bool lists_tiles() const { return slots * packs < blocks; }

  KILN_DEVICE void list(int number, Span span) const {
    pdl_wait();
    spans.template store<1>(GuardedCoord<i64, 1>{{number}, thread_index() == 0}, {span});
  }

  KILN_DEVICE static int quotient(int x, int y) { return int(u32(x) / u32(y)); }

  struct Stretch {
    int length;
    int slot;  // In which it starts.
    int start_of_slot;
  };

  // A tile of queries takes one unit of the line to start, and one for each tile of keys.
  KILN_DEVICE static int units_of(const Attention<Config>& attention, int slot) {
    const Interval key_tiles = attention.key_tiles_of(attention.sequences.tile(slot, 0));
    return 1 + key_tiles.size();
  }

  // Each thread measures a run of slots. The one whose run holds the block's start then looks for it.
  KILN_DEVICE Stretch find_stretch(const Attention<Config>& attention) const {
    const int run = (int(slots) + Config::kThreads - 1) / Config::kThreads;
    const int first = thread_index() * run;
    int own = 0;
#pragma unroll 1
    for (int slot = first; slot < minimum(first + run, int(slots)); ++slot) {
      own += int(packs) * units_of(attention, slot);
    }
    const Prefix<int> prefix = prefix_in_block<Config::kThreads>(Sum<int>(), own);
    const int length = quotient(prefix.total + int(blocks) - 1, int(blocks));
    const int begin = block_index() * length;
    if (begin >= prefix.total) return {length, int(slots), begin};

    __shared__ Stretch found;
    int at = prefix.before;
#pragma unroll 1
    for (int slot = first; at <= begin && begin < prefix.before + own; ++slot) {
      found = {length, slot, at};
      at += int(packs) * units_of(attention, slot);
    }
    sync_block();
    return found;
  }
};

}  // namespace kiln
