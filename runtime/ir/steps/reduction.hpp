#pragma once

#include "base/spelling.hpp"
#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Many terms, and how they become one result.
struct Fold {
  std::string_view reducer;  ///< A template of prelude/reducers.cuh.
  std::string types;         ///< Its arguments.
  int state_bytes;
  Roots operands;  ///< The term, and its place if the reducer reports one.

  std::string name() const { return lower_case(reducer); }
  std::string type() const { return std::string(reducer) + "<" + types + ">"; }
};

/// The result has the axes of `shape` that are not reduced.
struct Reduction {
  static constexpr Traits kTraits = {Traits::Epilogue::after_rows};

  Fold fold;
  Dims shape;
  std::vector<bool> reduced;

  std::vector<std::string> names() const { return {fold.name()}; }
  Roots roots() const { return fold.operands; }
  const Segments* segments() const { return nullptr; }
  Effort effort(const Stores& stores) const {
    return {elements_in(shape) + formula_operations(roots(), elements_in(shape), stores)};
  }
};

/// The shape of what there is one of for each row: extent 1 along the reduced axes.
inline Dims shape_per_row(Dims shape, const std::vector<bool>& reduced) {
  for (std::size_t i = 0; i < reduced.size(); ++i) shape[i] = reduced[i] ? 1 : shape[i];
  return shape;
}

}  // namespace kiln
