#pragma once

#include "runtime/ir/steps/product.hpp"
#include "runtime/ir/steps/row_program.hpp"

namespace kiln {

/// A product of few rows whose A need never be stored.
struct ProductWithPrologue {
  static constexpr Traits kTraits = {};

  /// Each block of a kernel works out all of A. For a larger one, a launch of its own is sooner.
  static constexpr Int kMostRows = 8;
  static constexpr Int kMostElements = 8192;

  /// These give A, in row-major order. The rows lie along the last axis, and there may be no folds.
  RowProgram rows;
  NodePtr value;
  Product product;  ///< Of its A, only the dtype, the shape and which axes repeat count.

  /// Whether a product's extents and dtypes are those of this kind, and each row of its A meets each row of
  /// its B. No kernel of this kind decodes weights in the order that batch invariance needs.
  static bool suits(const Product& product, bool is_batch_invariant, Int most_elements = kMostElements);

  /// Without the batch axes along which it repeats, as it does for the heads of a rotary embedding.
  static View distinct_a(const Product& product) { return without_repeats(product.a, 2); }

  std::vector<std::string> names() const {
    std::vector<std::string> all = rows.names();
    std::ranges::copy(product.names(), std::back_inserter(all));
    return all;
  }

  Roots prologue_roots() const {
    Roots all = rows.roots();
    all.push_back(value);
    return all;
  }

  Roots roots() const {
    Roots all = prologue_roots();
    std::ranges::copy(product.roots_beside_a(), std::back_inserter(all));
    return all;
  }

  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    const double of_prologue = rows.effort({{value, {.layout = contiguous_layout(rows.shape)}}}).operations;
    return product.effort_of(product.effort(stores).operations + of_prologue);
  }
};

}  // namespace kiln
