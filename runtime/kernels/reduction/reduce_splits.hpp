#pragma once

#include "runtime/kernels/reduction/row_groups.hpp"

namespace kiln {

/// The last blocks of a split reduction.
class ReduceSplits {
 public:
  /// `states` numbers the rows that the other blocks reduce, by (part, kept axes). `reading` is how
  /// those load.
  ReduceSplits(const Layout& states, Int splits, int state_bytes, const Batching& reading, bool is_general);

  Int blocks() const { return block_count(rows_, batching_, mapping_); }

  /// Adds the field `sink`. `epilogue` is indexed by the kept axes.
  void describe(LaunchBuilder& builder, const Formula& epilogue, Int first_block) const;

 private:
  Layout slots_;  // By (part, split, kept axes).
  Batching batching_;
  int state_bytes_;
  Int row_stride_;
  Rows rows_;
  ThreadMapping mapping_;
};

}  // namespace kiln
