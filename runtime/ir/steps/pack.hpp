#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Copies segments into a padded batch. The result is [segments, max_length, trailing...].
struct Pack {
  static constexpr Traits kTraits = {Round::before_rows};

  Segments rows;
  NodePtr source;
  Dims shape;  ///< [rows, trailing...]
  NodePtr padding;

  std::vector<std::string> names() const { return {"pack_segments"}; }
  Roots roots() const { return {source, padding, load_node(rows.bounds)}; }
  std::vector<Segments> segments() const { return {rows}; }

  /// It reads only the rows that fit.
  Effort effort(const Stores& stores) const {
    const Dims& batch = stores.front().target.layout.shape;
    return {formula_operations(roots(), elements_in(batch), stores),
            {},
            views_of(source),
            elements_in({batch[0], batch[1]}) / elements_in({rows.rows})};
  }
};

}  // namespace kiln
