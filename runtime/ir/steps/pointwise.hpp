#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// A step that is its stores and nothing else.
struct Pointwise {
  static constexpr Traits kTraits = {};

  std::vector<std::string> names() const { return {}; }
  Roots roots() const { return {}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const { return {formula_operations({}, 0, stores)}; }
};

}  // namespace kiln
