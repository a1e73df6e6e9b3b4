#pragma once

#include "runtime/kernels/reduction/row_groups.hpp"

namespace kiln {

/// A way for a row program to hold its rows in registers, where the fastest axis is kept.
struct HeldColumns {
  Batching batching;
  ThreadMapping mapping;
  int registers;
  bool collects;  ///< The block writes the first output through shared memory.
};

/// All the ways whose chunks are no wider than those of `widest`, the quickest by an estimate first.
std::vector<HeldColumns> rank_held_columns(const Problem& problem, const Rows& rows, const Formula& formula,
                                           const Batching& widest, int most_rows_per_thread);

}  // namespace kiln
