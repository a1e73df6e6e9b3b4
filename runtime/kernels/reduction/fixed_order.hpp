#pragma once

#include "runtime/kernels/reduction/row_groups.hpp"

namespace kiln {

/// The order in which batch invariance has every kernel fold a row. The reduced extents alone decide it. Each
/// lane folds its chunks one after another, the lanes merge in pairs, and so do the splits of a long row.
struct FixedOrder {
  FixedOrder(const Dims& shape, const std::vector<bool>& is_reduced);

  /// Nothing, unless the problem fixes the order of one of the folds.
  static std::optional<FixedOrder> of(const Problem& problem, const RowProgram& rows);

  /// For a thread that loads these inputs.
  Batching batching(const Problem& problem, const std::vector<View>& inputs) const;

  int width = 1;
  Int items;  ///< Of a row.
  ThreadMapping mapping;
};

}  // namespace kiln
