// The tile scheduler: the order in which a kernel visits the tiles of its matrices.
//
// The rasterisation goes down a group of tile rows before it goes across, so that the blocks that run
// together cover a near-square patch and find most of their operands in L2. Every other group goes backwards,
// and so starts with the columns that the last one left there.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <int BatchRank, class Index = i64>
struct TileScheduler {
  struct Tile {
    Coord<Index, BatchRank> batch;
    Index row, column;
  };

  Space<Index, BatchRank> batches;
  i64 count;
  i64 height, width;  // In elements. The rest count tiles.
  i64 down, across;
  Divisor per_matrix, per_group, group_height, last_group_height;

  KILN_DEVICE Index size() const { return Index(count); }
  KILN_DEVICE bool is_spare(Index /*index*/) const { return false; }

  KILN_DEVICE Tile locate(Index index) const {
    const Index matrix = per_matrix.divide(index);
    const Index in_matrix = index - matrix * Index(per_matrix.value);
    const Index group = per_group.divide(in_matrix);
    const Index in_group = in_matrix - group * Index(per_group.value);
    const Index top = group * Index(group_height.value);
    const Divisor rows = top + Index(group_height.value) < Index(down) ? group_height : last_group_height;
    const Index column = rows.divide(in_group);
    return {batches.locate(matrix), (top + in_group - column * Index(rows.value)) * Index(height),
            ((group & 1) == 0 ? column : Index(across) - 1 - column) * Index(width)};
  }
};

}  // namespace kiln
