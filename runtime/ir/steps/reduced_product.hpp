#pragma once

#include "runtime/ir/steps/product.hpp"

namespace kiln {

/// A reduction of a matrix product, which need never be stored. The reduction has the product's shape, and
/// reduces its last axis at least. In the terms, a `result` node stands for the product.
struct ReducedProduct {
  static constexpr Traits kTraits = {};

  Product product;
  Reduction reduction;

  std::vector<std::string> names() const {
    std::vector<std::string> all = reduction.names();
    all.insert(all.begin(), product.names().front());
    return all;
  }

  Roots roots() const {
    Roots all = product.roots();
    std::ranges::copy(reduction.fold.operands, std::back_inserter(all));
    return all;
  }

  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    const double terms = elements_in(reduction.shape) * static_cast<double>(product.a.layout.shape.back());
    return product.effort_of((2 * terms) + reduction.effort(stores).operations);
  }
};

}  // namespace kiln
