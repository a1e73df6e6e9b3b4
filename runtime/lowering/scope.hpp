// Gives an expression its value, in the user's program or in a definition.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// Where an expression is written, and what its names stand for there.
class Scope {
 public:
  Scope(Program& program, std::string_view text) : program_(program), text_(text) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  virtual ~Scope() = default;

  Object evaluate(const Expression& expression);

 protected:
  Program& program() const { return program_; }
  std::string_view text() const { return text_; }

  virtual std::optional<Object> find_variable(const std::string& name) const = 0;
  virtual Object call_function(std::string_view name, const std::vector<Object>& arguments,
                               std::string_view text) = 0;

  /// For a call that is written as one. An operator keeps its meaning, whatever the user defines.
  virtual Object call_by_name(const Term& term, const std::vector<Object>& arguments, std::string_view text) {
    return call_function(term.text, arguments, text);
  }

  /// Throws an error that arose at `span` again, with whatever this scope can add.
  [[noreturn]] virtual void report(const Error& error, Span span,
                                   const std::vector<Object>& operands) const = 0;

 private:
  void refuse_member_of_module(const Term& term, const Term* next) const;
  std::optional<Object> find_name(const std::string& name) const;
  Object invoke(const Term& lambda, const std::vector<Object>& arguments);
  Object look_up(const std::string& name) const;
  Object evaluate(const Term& term, std::string_view text, std::vector<Object>& operands);

  Program& program_;
  std::string_view text_;
  std::map<std::string, Object> parameters_;  // Of the lambda that is being evaluated.
  bool has_reported_ = false;
};

}  // namespace kiln
