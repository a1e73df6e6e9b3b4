#pragma once

#include "kiln/expr.hpp"
#include "kiln/signature.hpp"

namespace kiln::detail {

struct ExprNode {
  /// What depends on a lambda's parameters cannot have a statement of its own, and nor can the lambda.
  enum class Form : std::uint8_t { statement, parameter, in_lambda, lambda };

  std::optional<Value> leaf;
  std::string pattern;  ///< Program text, with a `$` for each operand.
  std::vector<Expr> operands;
  int depth = 0;
  bool calls_user = false;
  Form form = Form::statement;

  static Expr make(std::string pattern, std::vector<Expr> operands, bool calls_user = false);
  static Expr parameter(std::string name);
  static Expr lambda(std::string_view parameters, const Expr& body);
  static const ExprNode& of(const Expr& expr) { return *expr.node_; }

  /// Its keyword, and its value.
  static std::pair<std::string_view, Expr> argument_for(const Lengths& lengths) {
    return {lengths.are_offsets_ ? "offsets" : "lengths", lengths.vector_};
  }

  /// The program `y = value` and its arguments, of which `target` is y if there is one. With
  /// `insists_on_builtins`, it spells them so that no definition of the user's can stand for them.
  static std::pair<std::string, Arguments> write_program(const Expr& value, const Tensor* target,
                                                         bool insists_on_builtins);
};

}  // namespace kiln::detail
