#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// How often each bin occurs in a vector. The result is i64[bins].
struct Histogram {
  static constexpr Traits kTraits = {Round::before_rows};

  NodePtr bin;  ///< From 0 to `bins`, which is not counted.
  Int length;
  Int bins;

  std::vector<std::string> names() const { return {"bincount"}; }
  Roots roots() const { return {bin}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {formula_operations(roots(), elements_in({length}), stores)};
  }
};

}  // namespace kiln
