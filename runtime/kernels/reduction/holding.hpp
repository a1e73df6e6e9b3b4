// Where a row program keeps its rows between its passes.
#pragma once

#include "runtime/kernels/reduction/row_groups.hpp"

namespace kiln {

/// In the order of row_program.cuh.
enum class Storage : std::uint8_t { registers, shared_memory, nowhere };

struct Holding {
  Storage storage;
  Batching batching;
  ThreadMapping mapping;
  Int shared_bytes = 0;
  Int stretch = 0;  ///< Of the first output, if a block collects it.
  int registers = 64;

  bool collects() const { return stretch > 0; }

  /// Has the block write the first output through shared memory, where each thread also has a spare chunk.
  void collect(const Rows& rows, DType dtype) {
    stretch =
        Int{batching.threads} / mapping.lanes * batching.rows_per_thread(rows) * element_count(rows.reduced);
    shared_bytes = ((stretch + (Int{batching.threads} * batching.width)) * size_of(dtype)) + kWidestAccess;
  }
};

/// The ways to hold rows in registers where the fastest axis is kept, the quickest by an estimate first. No
/// chunk is wider than those of `widest`.
std::vector<Holding> rank_held_columns(const Problem& problem, const Rows& rows, const Formula& formula,
                                       const Batching& widest, int most_rows_per_thread);

}  // namespace kiln
