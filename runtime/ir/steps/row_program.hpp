#pragma once

#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// Folds over the same rows, each of which gives a result and may use those before it. A target has `shape`,
/// or else extent 1 along the reduced axes.
struct RowProgram {
  static constexpr Traits kTraits = {};

  std::vector<Fold> folds;
  Dims shape;
  std::vector<bool> reduced;

  /// Rows along the last axis, for work that is only pointwise.
  static RowProgram of_no_folds(const Dims& shape) {
    RowProgram rows = {{}, shape, std::vector<bool>(shape.size())};
    rows.reduced.back() = true;
    return rows;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all(folds.size());
    std::ranges::transform(folds, all.begin(), &Fold::name);
    return all;
  }

  Roots roots() const {
    Roots all;
    for (const Fold& fold : folds) all.insert(all.end(), fold.operands.begin(), fold.operands.end());
    return all;
  }

  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    const double terms = elements_in(shape);
    return {(static_cast<double>(folds.size()) * terms) + formula_operations(roots(), terms, stores)};
  }
};

}  // namespace kiln
