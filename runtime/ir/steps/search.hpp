#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Where each value would go in a sorted vector. The result has `shape`.
struct Search {
  static constexpr Traits kTraits = {Round::before_rows};

  View table;  ///< Its elements are compared in the type of `value`.
  NodePtr value;
  Dims shape;
  bool is_right;

  std::vector<std::string> names() const { return {"searchsorted"}; }
  Roots roots() const { return {load_node(table), value}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    const auto tries = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(table.layout.shape[0])));
    return {(tries * elements_in(shape)) + formula_operations({value}, elements_in(shape), stores)};
  }
};

}  // namespace kiln
