#pragma once

#include "kiln/expr.hpp"
#include "kiln/signature.hpp"

namespace kiln::detail {

struct ExprNode {
  std::optional<Value> leaf;
  std::string pattern;  ///< Program text, with a `$` for each operand.
  std::vector<Expr> operands;
  int depth = 0;

  static Expr make(std::string pattern, std::vector<Expr> operands);
  static const ExprNode& of(const Expr& expr) { return *expr.node_; }

  /// The program `y = value` and its arguments, of which `target` is y if there is one.
  static std::pair<std::string, Arguments> write_program(const Expr& value, const Tensor* target);
};

}  // namespace kiln::detail
