#pragma once

#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// An inclusive scan along one axis. The result has `shape`.
struct Scan {
  static constexpr Traits kTraits = {Round::before_rows};

  /// Its reducer may also be an operator of scan/operators.cuh, and each of its terms is a state.
  Fold fold;
  Dims shape;
  int axis;
  bool is_reversed;

  std::vector<std::string> names() const { return {"scan_" + fold.name()}; }
  Roots roots() const { return fold.operands; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {elements_in(shape) + formula_operations(roots(), elements_in(shape), stores)};
  }
};

}  // namespace kiln
