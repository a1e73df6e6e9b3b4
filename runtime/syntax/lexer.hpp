#pragma once

#include "runtime/syntax/syntax.hpp"

namespace kiln {

struct Token {
  enum class Type : std::uint8_t { name, number, string, symbol, separator, end };

  Type type;
  Span span;
  std::string_view text;
  Scalar number = 0;
};

/// Ends with an `end` token. As in Python, a line break inside brackets separates nothing.
std::vector<Token> tokenize(std::string_view program);

}  // namespace kiln
