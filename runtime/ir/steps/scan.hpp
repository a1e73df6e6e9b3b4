#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Inclusive prefix sums along one axis. The result has `shape`.
struct Scan {
  static constexpr Traits kTraits = {Round::before_rows};

  NodePtr term;
  Dims shape;
  int axis;
  bool is_reversed;

  std::vector<std::string> names() const { return {"cumsum"}; }
  Roots roots() const { return {term}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {elements_in(shape) + formula_operations(roots(), elements_in(shape), stores)};
  }
};

}  // namespace kiln
