// Has TMA bring one operand's part of a tile into stage after stage.
//
// TMA takes three times as long to fill a row beyond the edge with zeros as to fetch one. So rows beyond the
// edge are not asked for: a second tensor map has boxes as short as the last. Their places in the stage hold
// anything, which reaches only accumulators that are dropped.
#pragma once

#include "hopper/instructions.cuh"
#include "hopper/layout.cuh"
#include "prelude/math.cuh"

namespace kiln {

// `Layout` is that of one of the operand's `Parts`, which lie one after the other in a stage, and have two
// maps each.
template <class Layout, int Parts>
class Fetcher {
  static constexpr int kExtentMN = Layout::kBytes / kRowBytes;

 public:
  // `extent` is M or N. If `is_shared`, this block fetches half `rank` of each box, for both.
  KILN_DEVICE Fetcher(const TensorMap* maps, int first_mn, int extent, bool is_shared, int rank)
      : map_(maps),
        first_mn_(first_mn),
        mn_count_(maximum(minimum(extent - first_mn, int(kExtentMN)), 0)),
        first_row_(is_shared ? rank * (Layout::kBoxRows / 2) : 0),
        is_shared_(is_shared) {
    if (Layout::kKMajor && first_row_ + (is_shared ? kExtentMN / 2 : kExtentMN) > mn_count_) ++map_;
  }

  // What a stage receives, from this block and the other together.
  KILN_DEVICE int bytes() const {
    return Parts * (Layout::kKMajor ? mn_count_ : (mn_count_ + 63) & -64) * kRowBytes;
  }

  KILN_DEVICE void fetch(char* stage, int k, int plane, u64* barrier) const {
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      fetch_part(stage + part * Layout::kBytes, map_[2 * part], k, plane, barrier);
    }
  }

 private:
  KILN_DEVICE void fetch_part(char* stage, const TensorMap& map, int k, int plane, u64* barrier) const {
#pragma unroll
    for (int box = 0; box < Layout::kBoxes; ++box) {
      const int mn = Layout::kKMajor ? first_row_ : box * 64;
      if (mn >= mn_count_) break;
      char* const to = stage + (box * Layout::kBoxRows + first_row_) * kRowBytes;
      const Corner from =
          Layout::kKMajor ? Corner{k, first_mn_ + mn, plane} : Corner{first_mn_ + mn, k + first_row_, plane};
      if (is_shared_) {
        tma_load_multicast(to, map, from, barrier);
      } else {
        tma_load(to, map, from, barrier);
      }
    }
  }

  const TensorMap* map_;
  const int first_mn_, mn_count_, first_row_;
  const bool is_shared_;
};

}  // namespace kiln
