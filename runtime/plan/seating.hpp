#pragma once

#include "runtime/plan/teams.hpp"

namespace kiln {

/// A reduction's work, as far as it decides how to seat the teams.
struct Traffic {
  int element_bytes = 1;      ///< Of the largest input.
  int step_bytes = 0;         ///< Of all that a lane loads for one step.
  int box_bytes = 0;          ///< Of a state that is sent on.
  bool is_dense = true;       ///< Each of the largest input's runs starts where the last one ends.
  bool is_laborious = false;  ///< The reducer takes more than an instruction to merge two states.
  Int resident_threads = 0;   ///< On the whole card.
  Int parts = 1;              ///< Of each result. Several must be merged, even if it is not split.
};

/// Every way to seat a reduction's teams that keeps rounding errors small, the quickest by an estimate first.
std::vector<Seating> rank_seatings(const Rows& rows, const Batching& batching, const Traffic& traffic,
                                   const Target& target);

}  // namespace kiln
