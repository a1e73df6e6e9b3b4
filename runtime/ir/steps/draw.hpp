#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// A token from each row of sorted logits. The result has their shape, less the last axis.
struct Draw {
  static constexpr Traits kTraits = {Round::before_rows};

  View logits;     ///< f32, the largest first.
  View tokens;     ///< The i64 that each stands for.
  Roots settings;  ///< Of each row: the fields of DrawSettings, in sort/draw.cuh.

  std::vector<std::string> names() const { return {"sample"}; }
  Roots roots() const {
    Roots all = settings;
    all.insert(all.end(), {load_node(logits), load_node(tokens)});
    return all;
  }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& /*stores*/) const { return {3 * elements_in(logits.layout.shape)}; }
};

}  // namespace kiln
