#pragma once

#include "runtime/plan/teams.hpp"

namespace kiln {

/// What a state takes up in the scratch buffer: prelude/post.cuh seals each 8 bytes with 8 more.
inline int box_bytes(int state_bytes) { return 2 * static_cast<int>(round_up(state_bytes, 8)); }

/// The last blocks of a split reduction.
class ReduceSplits {
 public:
  /// `states` numbers the rows that the other blocks reduce, by (part, kept axes).
  ReduceSplits(const Layout& states, Int splits, int state_bytes, int threads, bool is_general);

  Int blocks() const { return block_count(rows_, batching_, seating_); }
  Int scratch_bytes() const { return product_of(boxes_.shape) * box_bytes_; }

  /// Adds the field. `finish` is indexed by the kept axes.
  void describe(LaunchBuilder& builder, const Formula& finish, Int first_block) const;

 private:
  Layout boxes_;  // By (part, split, kept axes).
  Batching batching_;
  Int box_bytes_;
  Int row_stride_;
  Rows rows_;
  Seating seating_;
};

}  // namespace kiln
