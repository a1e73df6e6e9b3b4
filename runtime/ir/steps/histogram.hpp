#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// How often each bin occurs in a vector, as i64[bins]. With a weight, it is the sum of each bin's weights
/// instead, as i64 or f32, whose bits do not depend on their order.
struct Histogram {
  static constexpr Traits kTraits = {Round::before_rows};

  NodePtr bin;  ///< From 0 to `bins`, which is not counted.
  Int length;
  Int bins;
  NodePtr weight = nullptr;  ///< i64 or f32.

  bool is_real() const { return weight && weight->type == f32; }

  /// Whether totals in global memory, which must be cleared and read again, cost less than to sort the bins.
  bool suits_atomics() const;

  std::vector<std::string> names() const { return {weight ? "histogram" : "bincount"}; }
  Roots roots() const { return weight ? Roots{bin, weight} : Roots{bin}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {formula_operations(roots(), elements_in({length}), stores)};
  }
};

}  // namespace kiln
