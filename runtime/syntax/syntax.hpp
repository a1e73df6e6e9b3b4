// Program text, parsed into a flat list in which operands come before what uses them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/scalar.hpp"

namespace kiln {

/// A half-open range of bytes in the program.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Term {
  enum class Form : std::uint8_t {
    name,
    number,
    string,
    none,  ///< Also a slice bound that is left out.
    ellipsis,
    tuple,
    list,
    starred,    ///< `*operand` in a tuple, a list or a call.
    slice,      ///< Of start, stop and step.
    subscript,  ///< Of a value and one index, which may be a tuple.
    attribute,
    keyword,  ///< `text=operand` in a call.
    lambda,   ///< Only as an argument. It takes no operands.
    call,
    operation,  ///< An operator. `text` names its function, which no argument can shadow.
  };

  Form form;
  Span span;
  std::string text = {};
  int arity = 0;  ///< How many of the values before it this term takes.
  Scalar number = 0;
  std::vector<std::string> parameters = {};  ///< Of a lambda, as is its body.
  std::vector<Term> body = {};
};

using Expression = std::vector<Term>;

/// `target = value`, or `first, second = tuple`, or a call with no target. The parser writes `x += y` as `x =
/// x + y`.
struct Statement {
  std::vector<Expression> targets;  ///< Each starts with a name.
  Expression value;
  bool is_update = false;
  bool unpacks = false;  ///< The targets are a tuple, even if of one.
};

std::vector<Statement> parse(std::string_view program);

/// Whether a program could refer to an argument by this name.
bool is_valid_name(std::string_view name);

/// Throws `message`, followed by the line of the program with the span marked.
[[noreturn]] void fail_at(ErrorCode code, std::string_view program, Span span, std::string_view message);

}  // namespace kiln
