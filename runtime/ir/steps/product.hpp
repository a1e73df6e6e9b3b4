#pragma once

#include "kiln/dtype.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/steps/decoding.hpp"
#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// An f32 for each block of an operand, which multiplies its elements.
struct BlockScales {
  View values;  ///< [segment, blocks along M or N, blocks along K]
  Int block_mn, block_k;
  Int first = 0;  ///< The operand starts this far along M or N.

  bool operator==(const BlockScales&) const = default;
};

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

  /// With this, the Bs are codes, whose last axis counts bytes.
  std::optional<Decoding> decoding = {};
  /// None, or those of A and of each B. The operands are then fp8, and have no batch axes of their own.
  std::vector<BlockScales> scales = {};

  /// Whether its views hold the very factors.
  bool is_plain() const { return !decoding && scales.empty(); }

  std::vector<std::string> names() const;
  std::vector<Segments> segments() const {
    return grouping ? std::vector{*grouping} : std::vector<Segments>();
  }
  Roots roots() const;
  Roots roots_beside_a() const;
  Effort effort(const Stores& stores) const;

  /// Of a step that holds this product, and takes these operations in all.
  Effort effort_of(double operations) const;

  /// The same as a sum over [batch..., m, n, k]. Nothing for segments, for narrow integers, for a product
  /// that is not plain, or if that is an axis too many.
  std::optional<Reduction> as_sum() const;

  /// Of the cards that have such tensor cores.
  std::optional<Unit> tensor_unit() const;
};

}  // namespace kiln
