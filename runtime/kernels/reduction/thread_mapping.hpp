#pragma once

#include "runtime/kernels/reduction/row_groups.hpp"

namespace kiln {

/// A reduction's work, as far as it decides how to map the groups.
struct Traffic {
  int element_bytes = 1;          ///< Of the largest input.
  int item_bytes = 0;             ///< Of all that moves through memory for one item.
  int instructions = 0;           ///< Of a term, beyond those of a product of two halves.
  int slot_bytes = 0;             ///< Of a state that is sent on.
  bool is_dense = true;           ///< Each of the largest input's runs starts where the last one ends.
  bool has_costly_merge = false;  ///< The reducer takes more than an instruction to merge two states.
  Int resident_threads = 0;       ///< On the whole card.
  Int parts = 1;                  ///< Of each result. Several must be merged, even if it is not split.
};

/// Every way to map a reduction's groups that keeps rounding errors small, the quickest by an estimate
/// first.
std::vector<ThreadMapping> rank_mappings(const Rows& rows, const Batching& batching, const Traffic& traffic,
                                         const Target& target);

}  // namespace kiln
