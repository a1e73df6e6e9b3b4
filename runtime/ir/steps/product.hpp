#pragma once

#include "kiln/dtype.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// A matrix product. The result is [batch..., m, n], of the type that `dtype` is computed in.
struct Product {
  static constexpr Traits kTraits = {Round::before_rows};

  View a;  ///< [batch..., m, k]
  View b;  ///< [batch..., n, k]
  /// What the operands are multiplied as. They may be narrower if both are fp8, or if it is computed as
  /// itself and the precision is exact.
  DType dtype;
  Precision precision;
  /// With these, the one batch axis is theirs, and the result [m, n] has each row from its own segment.
  std::optional<Segments> grouping = {};
  /// It has the dtype, shape and strides of `b`. With it, each result is a Pair: of A times each B.
  std::optional<View> second_b = {};

  std::vector<std::string> names() const {
    return std::vector<std::string>(second_b ? 2 : 1, grouping ? "segment_matmul" : "matmul");
  }
  std::vector<Segments> segments() const {
    return grouping ? std::vector{*grouping} : std::vector<Segments>();
  }
  Roots roots() const;
  Effort effort(const Stores& stores) const;

  /// Of a step that holds this product, and takes these operations in all.
  Effort effort_of(double operations) const;

  /// The same as a sum over [batch..., m, n, k]. Nothing for segments, for narrow integers, or if that is an
  /// axis too many.
  std::optional<Reduction> as_sum() const;

  /// Of the cards that have such tensor cores.
  std::optional<Unit> tensor_unit() const;
};

}  // namespace kiln
