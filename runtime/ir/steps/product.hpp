#pragma once

#include "kiln/dtype.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// A matrix product. The result is [batch..., m, n]. The operands have one dtype, or are both fp8.
struct Product {
  static constexpr Traits kTraits = {Traits::Epilogue::before_rows};

  View a;  ///< [batch..., m, k]
  View b;  ///< [batch..., n, k]
  Precision precision;
  /// With these, the one batch axis is theirs, and the result [m, n] has each row from its own segment.
  std::optional<Segments> grouping = {};

  std::vector<std::string> names() const { return {grouping ? "segment_matmul" : "matmul"}; }
  const Segments* segments() const { return grouping ? &*grouping : nullptr; }

  Roots roots() const {
    Roots all = {load_node(a), load_node(b)};
    if (grouping) all.push_back(load_node(grouping->bounds));
    return all;
  }

  Effort effort(const Stores& stores) const {
    const double terms =
        elements_in(stores.front().target.layout.shape) * static_cast<double>(a.layout.shape.back());
    const double operations =
        ((kind_of(a.dtype) == Kind::complex ? 8 : 2) * terms) + formula_operations({}, 0, stores);
    if (!grouping) return {operations, tensor_unit()};
    // The matrix of an empty segment is not read.
    return {operations, tensor_unit(), {b}, elements_in({grouping->rows}) / elements_in({grouping->count})};
  }

  /// The same as a sum over [batch..., m, n, k]. Nothing for integers, which that would add in another width,
  /// for segments, or if that is an axis too many.
  std::optional<Reduction> as_sum() const;

  std::optional<Unit> tensor_unit() const {
    if (is_half(a.dtype)) return Unit::tensor_half;
    if (is_fp8(a.dtype)) return Unit::tensor_fp8;
    if (precision == Precision::exact) return std::nullopt;
    return precision == Precision::tf32 ? Unit::tensor_tf32 : Unit::tensor_split;
  }
};

}  // namespace kiln
