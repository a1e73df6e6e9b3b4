#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Copies a padded batch into segments. The result is [rows, trailing...].
struct Unpack {
  static constexpr Traits kTraits = {Round::before_rows};

  Segments rows;
  NodePtr source;
  Dims shape;      ///< [segments, positions, trailing...]
  Int max_length;  ///< A lone position may stand for this many.

  std::vector<std::string> names() const { return {"unpack_segments"}; }
  Roots roots() const { return {source, load_node(rows.bounds)}; }
  std::vector<Segments> segments() const { return {rows}; }

  /// It reads no padding.
  Effort effort(const Stores& stores) const {
    return {formula_operations(roots(), elements_in(stores.front().target.layout.shape), stores),
            {},
            views_of(source),
            elements_in({rows.rows}) / elements_in({shape[0], shape[1]})};
  }
};

}  // namespace kiln
