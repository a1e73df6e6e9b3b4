#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// The first `count` of a stable sort along one axis. Result 0 has their values, and result 1 their indices.
struct Sort {
  static constexpr Traits kTraits = {Round::before_rows};

  NodePtr term;
  Dims shape;
  int axis;
  bool is_descending;
  Int count;
  int bits = 64;  ///< Where terms are integers from 0 up, only so many may be set.

  std::vector<std::string> names() const { return {count < shape[axis] ? "topk" : "sort"}; }
  Roots roots() const { return {term}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {elements_in(shape) + formula_operations(roots(), elements_in(shape), stores)};
  }
};

}  // namespace kiln
