// What the kernels that sort and select share: their entries, and how one becomes a value and an index.
#pragma once

#include "functions/order.cuh"
#include "prelude/epilogue.cuh"

namespace kiln {

// No two entries of a row are equal. So any way to order them is stable, and gives the same result.
template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  u32 place;
  Key key;

  // It comes after every element's entry.
  KILN_DEVICE static Entry padding() { return {~0u, ~Key(0)}; }

  KILN_DEVICE bool operator<(const Entry& other) const {
    if constexpr (sizeof(Key) == 4) {
      return (u64(key) << 32 | place) < (u64(other.key) << 32 | other.place);
    } else {
      return key < other.key || (key == other.key && place < other.place);
    }
  }
};

template <class Config>
struct SortedRows {
  using Index = typename Config::Index;
  using Keys = SortKeys<typename Config::Value>;
  using Key = typename Keys::Key;

  i64 length;
  i64 count;  // Of the first in order, which alone are stored.
  u64 flip;   // The bits of a key that are inverted, so that a descending order ascends.
  typename Config::Values values;
  Epilogue<Config> epilogue;  // Its results are pairs of a value and its index.

  template <class Row, class Place>
  KILN_DEVICE void store(Row row, Index rank, Key key, Place place) const {
    key ^= Key(flip);
    Pair<typename Config::Value, i64> results[] = {{Keys::value_of(key), i64(place)}};
    // A zero keeps its sign, and a NaN its bits.
    if (Keys::is_ambiguous(key)) {
      const Coord<Index, 1> column = {Index(minimum(u64(place), u64(length - 1)))};
      results[0].first = values.apply(values.template load<1>(join(row, column)), 0);
    }
    epilogue.store(join(row, Coord<Index, 1>{rank}), results);
  }
};

}  // namespace kiln
