#pragma once

#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// Reduces each tile of a matrix of terms, for ordinary reductions to finish. It has a result for each fold:
/// [tiles across, rows] for that of the rows, and [tiles down, columns] for that of the columns. A state is
/// one term.
struct TileReduction {
  static constexpr Traits kTraits = {};
  static constexpr Int kHeight = 64;
  static constexpr Int kWidth = 128;

  Dims shape;  ///< [rows, columns]
  std::optional<Fold> of_rows = {};
  std::optional<Fold> of_columns = {};

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    if (of_rows) all.push_back(of_rows->name());
    if (of_columns) all.push_back(of_columns->name());
    return all;
  }

  Roots roots() const {
    Roots all;
    if (of_rows) all.push_back(of_rows->operands.front());
    if (of_columns) all.push_back(of_columns->operands.front());
    return all;
  }

  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    const double terms = elements_in(shape);
    return {(static_cast<double>(stores.size()) * terms) + formula_operations(roots(), terms, stores)};
  }
};

}  // namespace kiln
