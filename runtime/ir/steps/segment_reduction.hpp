#pragma once

#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

/// The result is [segments, trailing...].
struct SegmentReduction {
  static constexpr Traits kTraits = {Round::before_rows};

  Segments rows;
  Fold fold;
  Dims shape;  ///< [rows, trailing...]

  std::vector<std::string> names() const { return {"segment_" + fold.name()}; }
  Roots roots() const { return {fold.operands.front(), load_node(rows.bounds)}; }
  std::vector<Segments> segments() const { return {rows}; }
  Effort effort(const Stores& stores) const {
    return {elements_in(shape) + formula_operations(roots(), elements_in(shape), stores)};
  }
};

}  // namespace kiln
