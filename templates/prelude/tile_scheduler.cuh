// The tile scheduler: the order in which a kernel visits the tiles of its matrices.
//
// The rasterisation goes down a group of tile rows before it goes across, so that the blocks that run
// together cover a near-square patch and find most of their operands in L2. Every other group goes backwards,
// and so starts with the columns that the last one left there.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <int BatchRank>
struct TileScheduler {
  struct Tile {
    Coord<i64, BatchRank> batch;
    i64 row, column;
  };

  Space<i64, BatchRank> batches;
  i64 count;
  i64 height, width;  // In elements. The rest count tiles.
  i64 down, across;
  Divisor per_matrix, per_group, group_height, last_group_height;

  KILN_DEVICE i64 size() const { return count; }
  KILN_DEVICE bool is_spare(i64 /*index*/) const { return false; }

  KILN_DEVICE Tile locate(i64 index) const {
    const i64 matrix = per_matrix.divide(index);
    const i64 in_matrix = index - matrix * per_matrix.value;
    const i64 group = per_group.divide(in_matrix);
    const i64 in_group = in_matrix - group * per_group.value;
    const i64 top = group * group_height.value;
    const Divisor rows = top + group_height.value < down ? group_height : last_group_height;
    const i64 column = rows.divide(in_group);
    return {batches.locate(matrix), (top + in_group - column * rows.value) * height,
            ((group & 1) == 0 ? column : across - 1 - column) * width};
  }
};

}  // namespace kiln
