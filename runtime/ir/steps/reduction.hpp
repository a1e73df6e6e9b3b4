#pragma once

#include "base/spelling.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// Many terms, and how they become one result.
struct Fold {
  std::string_view reducer;  ///< A template of prelude/reducers.cuh.
  std::string types;         ///< Its arguments.
  int state_bytes;
  Roots operands;
  std::string term = "{}";  ///< Device code that makes a term of the operands, which fill its braces in turn.
  std::vector<std::string> parts = {};  ///< The names of the folds that it is made of, if any.

  /// Of one operand, whose state is `fields` values of that operand's type.
  static Fold of(std::string_view reducer, const NodePtr& term, int fields = 1) {
    return {reducer, std::string(name_of(term->type)), fields * size_of(term->type), {term}};
  }

  /// Whether its state and its result are each just a term.
  bool is_plain() const {
    return reducer == "Sum" || reducer == "Prod" || reducer == "Max" || reducer == "Min";
  }

  /// Whether its result has the same bits in any order of the terms.
  bool is_exact() const;

  std::string name() const { return lower_case(reducer); }
  std::string type() const { return std::string(reducer) + "<" + types + ">"; }
};

/// The result has the axes of `shape` that are not reduced.
struct Reduction {
  static constexpr Traits kTraits = {Round::after_rows};

  Fold fold;
  Dims shape;
  std::vector<bool> reduced;

  std::vector<std::string> names() const {
    return fold.parts.empty() ? std::vector{fold.name()} : fold.parts;
  }
  Roots roots() const { return fold.operands; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& stores) const {
    return {(static_cast<double>(names().size()) * elements_in(shape)) +
            formula_operations(roots(), elements_in(shape), stores)};
  }
};

/// Two reductions of one shape over the same axes, as one whose result is a Pair.
Reduction both(const Reduction& first, const Reduction& second);

inline Reduction sum_along(const NodePtr& term, const Dims& shape, int axis) {
  Reduction sum = {Fold::of("Sum", term), shape, std::vector<bool>(shape.size())};
  sum.reduced[axis] = true;
  return sum;
}

/// The shape of what there is one of for each row: extent 1 along the reduced axes.
inline Dims shape_per_row(Dims shape, const std::vector<bool>& reduced) {
  for (std::size_t i = 0; i < reduced.size(); ++i) shape[i] = reduced[i] ? 1 : shape[i];
  return shape;
}

}  // namespace kiln
