#pragma once

#include "runtime/ir/node.hpp"

namespace kiln {

/// How a sum of f16, bf16 or f32 terms is kept without rounding, in the limbs of
/// templates/functions/fixed_point.cuh.
class FixedPoint {
 public:
  /// Limb 0 counts terms in 32 bits.
  static constexpr Int kMostTerms = (Int{1} << 32) - 1;

  /// For sums of up to `terms` values of `term`.
  FixedPoint(const NodePtr& term, Int terms);

  Int limbs() const;

  /// The u32 number of the limb that a term goes to, and the i64 that it adds there.
  NodePtr limb() const;
  NodePtr addend() const;

  /// The f64 that the limb `number` stands for, if it holds `total`.
  NodePtr value_of(const NodePtr& total, const NodePtr& number) const;

 private:
  NodePtr span_bits() const;

  NodePtr term_;
  int precision_, exponents_;
  int span_bits_;
};

}  // namespace kiln
