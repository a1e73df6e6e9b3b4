#pragma once

#include "kiln/expr.hpp"
#include "kiln/signature.hpp"

namespace kiln::detail {

struct ExprNode {
  /// Where it is written. Only a statement has a name. The others stand in the text of what uses them.
  enum class Form : std::uint8_t { statement, in_lambda, argument };

  std::optional<Value> leaf;
  std::string pattern;  ///< Program text, with a `$` for each operand.
  std::vector<Expr> operands;
  int depth = 0;
  bool calls_user = false;
  Form form = Form::statement;

  static Expr make(std::string pattern, std::vector<Expr> operands, bool calls_user = false);
  static Expr in_place(Form form, std::string pattern, std::vector<Expr> operands);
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
