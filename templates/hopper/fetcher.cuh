// Has TMA bring one operand's lines of a tile into stage after stage.
//
// TMA takes three times as long to fill a row beyond the edge with zeros as to fetch one. So lines beyond the
// edge are not asked for: a second tensor map has boxes as short as the last. Their places hold anything,
// which reaches only sums that are dropped.
#pragma once

#include "hopper/instructions.cuh"
#include "hopper/layout.cuh"
#include "prelude/math.cuh"

namespace kiln {

template <class Layout>
class Fetcher {
  static constexpr int kLines = Layout::kBytes / kRowBytes;

 public:
  // The operand has `extent` lines. If `is_shared`, this block fetches half `rank` of each box, for both.
  KILN_DEVICE Fetcher(const TensorMap* maps, int first_line, int extent, bool is_shared, int rank)
      : map_(maps),
        first_line_(first_line),
        lines_(maximum(minimum(extent - first_line, int(kLines)), 0)),
        first_row_(is_shared ? rank * (Layout::kBoxRows / 2) : 0),
        is_shared_(is_shared) {
    if (Layout::kKMajor && first_row_ + (is_shared ? kLines / 2 : kLines) > lines_) ++map_;
  }

  // That come to a stage, from this block and the other.
  KILN_DEVICE int bytes() const { return (Layout::kKMajor ? lines_ : (lines_ + 63) & -64) * kRowBytes; }

  KILN_DEVICE void fetch(char* stage, int k, int plane, u64* barrier) const {
#pragma unroll
    for (int box = 0; box < Layout::kBoxes; ++box) {
      const int line = Layout::kKMajor ? first_row_ : box * 64;
      if (line >= lines_) break;
      char* const to = stage + (box * Layout::kBoxRows + first_row_) * kRowBytes;
      const Corner from = Layout::kKMajor ? Corner{k, first_line_ + line, plane}
                                          : Corner{first_line_ + line, k + first_row_, plane};
      if (is_shared_) {
        multicast_box(to, *map_, from, barrier);
      } else {
        load_box(to, *map_, from, barrier);
      }
    }
  }

 private:
  const TensorMap* map_;
  const int first_line_, lines_, first_row_;
  const bool is_shared_;
};

}  // namespace kiln
