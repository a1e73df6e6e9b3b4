// The tiles of keys that a tile of queries visits. Those that it cannot see, or that its mask empties, cost
// nothing.
#pragma once

#include "attention/fixed_order.cuh"

namespace kiln {

// What classify_tiles.cuh found in each pair of tiles. Each of its four warps writes a byte of a word.
struct TileClasses {
  enum : u32 { kKeepsSome = 0x01010101, kDropsSome = 0x02020202 };

  Tensor<u32, 4> words;  // [sequence, pack, tile of queries, tile of keys from the first that it may see]
  i64 listed;            // Any later tiles of keys count as partly masked.

  KILN_DEVICE u32* of(const QueryTile& tile) const {
    return words.address(Coord<i64, 4>{tile.sequence, tile.pack, tile.number, 0});
  }
};

template <int TileN>
KILN_DEVICE Interval tiles_over(Interval keys) {
  const int first = int(u32(keys.begin) / TileN);
  return {first, keys.begin < keys.end ? int(u32(keys.end + TileN - 1) / TileN) : first};
}

// All the lanes of a warp walk together.
template <class Config>
class KeyTiles {
  static constexpr int kTileN = Config::kTileN;
  static constexpr bool kIsClassified = is_given<typename Config::Classes>;

 public:
  // `tiles` are some of those that `tile` may see, which start at `first_seen`.
  KILN_DEVICE KeyTiles(const typename Config::Classes& classes, const QueryTile& tile, int first_seen,
                       Interval tiles)
      : number_(tiles.begin), end_(tiles.end), batch_(tiles.begin - kWarpSize) {
    if constexpr (kIsClassified) {
      words_ = classes.of(tile) - first_seen;
      listed_ = first_seen + int(classes.listed);
      skip_empty();
    }
  }

  KILN_DEVICE bool exists() const { return number_ < end_; }
  KILN_DEVICE int first_key() const { return number_ * kTileN; }
  KILN_DEVICE bool is_masked() const { return kIsClassified && (drop_some_ >> (number_ - batch_) & 1) != 0; }

  // Whether it has left the part that has `key`.
  KILN_DEVICE bool is_beyond_part_of(int key) const {
    return !exists() || FixedParts::part_of(number_) != FixedParts::part_of(int(u32(key) / kTileN));
  }

  KILN_DEVICE void advance() {
    ++number_;
    if constexpr (kIsClassified) skip_empty();
  }

 private:
  KILN_DEVICE void skip_empty() {
#pragma unroll 1
    for (; exists(); number_ = batch_ + kWarpSize) {
      if (number_ >= batch_ + kWarpSize) read_batch();
      if (const u32 rest = keep_some_ >> (number_ - batch_); rest != 0) {
        number_ += trailing_zeros(rest);
        return;
      }
    }
  }

  // Each lane reads the class of one tile.
  KILN_DEVICE void read_batch() {
    batch_ = number_;
    const int own = batch_ + thread_index() % kWarpSize;
    const u32 word = own < minimum(end_, listed_) ? bits_as<u32>(load_global<4>(words_ + own)) : ~0u;
    keep_some_ = ballot((word & TileClasses::kKeepsSome) != 0);
    drop_some_ = ballot((word & TileClasses::kDropsSome) != 0);
  }

  int number_;
  int end_;
  const u32* words_ = nullptr;
  int listed_ = 0;
  int batch_;  // The tile that bit 0 of the next two stands for.
  u32 keep_some_ = 0, drop_some_ = 0;
};

}  // namespace kiln
