// Which queries and keys each sequence has, where they lie, and which keys a query may see by its position.
//
// q is [batch, head, query, D], and k and v are [batch or page, key head, key, D]. Ragged ones have a batch
// of one, in which the sequences lie back to back.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/faults.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// The type of an argument that the call leaves out.
struct Absent {
  i64 unused;
};

template <class T>
constexpr bool is_given = !is_same<T, Absent>;

struct Interval {
  int begin, end;

  KILN_DEVICE int size() const { return end - begin; }
  KILN_DEVICE bool has(int x) const { return x >= begin && x < end; }
  KILN_DEVICE bool covers(int first, int count) const { return first >= begin && first + count <= end; }
};

// Up to kTileM rows of one sequence, which share a key head. A row is one head of one query. The heads of a
// *pack* take turns from row to row, so that few queries still fill a tile.
struct QueryTile {
  int sequence;
  int pack;
  int number;  // Among those of its sequence, or of all ragged ones.
  int key_head;
  Interval rows;
  int first_query, first_key;  // Where the sequence starts.
  int keys;
  int lead;  // The position of the sequence's first query. The last query is at the last key's.

  KILN_DEVICE bool exists() const { return rows.begin < rows.end; }
};

struct Row {
  int head;
  int query;  // Its index in q.
  int position;
  bool exists;
};

struct KeyPlace {
  int batch;  // Or its page. It is negative if there is nothing to read.
  int key;
};

template <class Config>
struct Sequences {
  static constexpr int kTileM = Config::kTileM;
  static constexpr bool kHasRaggedQueries = is_given<typename Config::QueryOffsets>;

  i64 count;
  i64 queries, keys;  // The most that a sequence can have.
  i64 ahead, window;  // The query at i sees the keys after i - window, up to i + ahead.
  Divisor group, pack, tiles;
  typename Config::QueryOffsets query_offsets;
  typename Config::KeyOffsets key_offsets;
  typename Config::KeyLengths lengths;
  typename Config::Pages pages;
  i64 page_count;
  Divisor page_size;
  FaultReporter faults;

  // A *slot* is a tile of queries, for all packs. Those of ragged queries may be empty.
  KILN_DEVICE QueryTile tile(int slot, int pack_number) const {
    QueryTile tile = {};
    int length = int(queries);
    int own_number = 0;
    if constexpr (kHasRaggedQueries) {
      tile.sequence = sequence_in(slot);
      tile.number = slot;
      tile.first_query = start_of(tile.sequence);
      length = start_of(tile.sequence + 1) - tile.first_query;
      own_number = slot - first_slot_of(tile.sequence);
    } else {
      tile.sequence = tiles.divide(slot);
      tile.number = own_number = slot - tile.sequence * int(tiles.value);
    }
    tile.pack = pack_number;
    tile.key_head = group.divide(pack_number * pack_size());
    tile.rows = {own_number * kTileM, minimum((own_number + 1) * kTileM, length * pack_size())};
    if (!kHasRaggedQueries || (tile.sequence >= 0 && tile.sequence < int(count))) find_keys(tile);
    tile.lead = tile.keys - length;
    return tile;
  }

  // A row beyond the tile's end stands in for the last one.
  KILN_DEVICE Row row(const QueryTile& tile, int within) const {
    const int packed = minimum(tile.rows.begin + within, tile.rows.end - 1);
    const int query = query_of(packed);
    return {(tile.pack - query) * pack_size() + packed, tile.first_query + query, tile.lead + query,
            packed == tile.rows.begin + within};
  }

  KILN_DEVICE Interval seen_from(const QueryTile& tile, int position) const {
    return {Config::kHasWindow ? maximum(position - int(window) + 1, 0) : 0,
            maximum(minimum(position + int(ahead) + 1, tile.keys), 0)};
  }

  KILN_DEVICE Interval seen_by_any(const QueryTile& tile) const {
    return tile.exists() ? Interval{seen_by_first(tile).begin, seen_by_last(tile).end} : Interval{};
  }

  KILN_DEVICE Interval seen_by_all(const QueryTile& tile) const {
    return {seen_by_last(tile).begin, seen_by_first(tile).end};
  }

  // The keys that any query of the sequence sees. The others may hold anything, and so may their pages.
  KILN_DEVICE Interval in_use(const QueryTile& tile) const {
    return {seen_from(tile, tile.lead).begin, tile.keys};
  }

  KILN_DEVICE KeyPlace place_of(const QueryTile& tile, int key, bool is_in_use) const {
    if constexpr (is_given<typename Config::Pages>) {
      const int entry = page_size.divide(key);
      const i64 page = is_in_use ? pages.template load<1>(Coord<i64, 2>{tile.sequence, entry})[0] : -1;
      const bool is_valid = u64(page) < u64(page_count);
      if (is_in_use && !is_valid) faults.report(Fault::bad_page);
      return {is_valid ? int(page) : -1, key - entry * int(page_size.value)};
    } else {
      return {is_in_use ? tile.sequence : -1, tile.first_key + key};
    }
  }

  // The first lengths, and the first entries of the table of pages, which every block is about to wait for.
  KILN_DEVICE void prefetch() const {
    const i64 own = thread_index();
    if constexpr (is_given<typename Config::KeyLengths>) {
      if (own < count) prefetch_global(lengths.address(Coord<i64, 1>{own}));
    }
    if constexpr (is_given<typename Config::Pages>) {
      if (block_index() < count && 8 * own * page_size.value < keys) {
        prefetch_global(pages.address(Coord<i64, 2>{block_index(), 8 * own}));
      }
    }
  }

  KILN_DEVICE int pack_size() const { return Config::kPacksHeads ? int(pack.value) : 1; }
  KILN_DEVICE int query_of(int packed) const { return Config::kPacksHeads ? pack.divide(packed) : packed; }

  KILN_DEVICE Interval seen_by_first(const QueryTile& tile) const {
    return seen_from(tile, tile.lead + query_of(tile.rows.begin));
  }

  KILN_DEVICE Interval seen_by_last(const QueryTile& tile) const {
    return seen_from(tile, tile.lead + query_of(tile.rows.end - 1));
  }

  template <class Vector>
  KILN_DEVICE static i64 entry_of(const Vector& vector, int sequence) {
    return vector.template load<1>(Coord<i64, 1>{sequence})[0];
  }

  KILN_DEVICE void find_keys(QueryTile& tile) const {
    tile.keys = int(keys);
    if constexpr (is_given<typename Config::KeyOffsets>) {
      tile.first_key = int(minimum(entry_of(key_offsets, tile.sequence), keys));
      tile.keys = int(minimum(entry_of(key_offsets, tile.sequence + 1), keys)) - tile.first_key;
    }
    if constexpr (is_given<typename Config::KeyLengths>) {
      const i64 length = entry_of(lengths, tile.sequence);
      if (u64(length) > u64(keys)) faults.report(length < 0 ? Fault::negative_length : Fault::too_many_keys);
      tile.keys = int(minimum(maximum(length, 0ll), keys));
    }
  }

  // The spare rows of ragged queries count as two sequences without keys: -1 before the first, and `count`
  // after the last.
  KILN_DEVICE int start_of(int sequence) const {
    if (sequence < 0) return 0;
    return int(sequence > int(count) ? queries : minimum(entry_of(query_offsets, sequence), queries));
  }

  // Each sequence gets one slot more than the tiles that it would start. That needs no list of tiles.
  KILN_DEVICE int first_slot_of(int sequence) const {
    return int(u32(start_of(sequence) * pack_size()) / kTileM) + sequence + 1;
  }

  KILN_DEVICE int sequence_in(int slot) const {
    int low = -1;
#pragma unroll 1
    for (int high = int(count); low < high;) {
      const int middle = high - (high - low) / 2;
      const bool has_begun = first_slot_of(middle) <= slot;
      low = has_begun ? middle : low;
      high = has_begun ? high : middle - 1;
    }
    return low;
  }
};

}  // namespace kiln
