// What to write in place of things that Python, NumPy and PyTorch have, and the language has not.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

// Each gives the end of a message, as "; write clip(x, min, max)", or nothing.

std::string advice_on_function(std::string_view name);
std::string advice_on_keyword(std::string_view keyword);

/// A word or a symbol of the program's text, or one character that is not ASCII.
std::string advice_on_token(std::string_view token);

/// For `owner.name(...)`, where the owner is a value or a module.
std::string advice_on_method(std::string_view owner, std::string_view name);
std::string advice_on_attribute(std::string_view name);

bool is_module(std::string_view name);

}  // namespace kiln
