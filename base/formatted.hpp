// fmt, with its machinery compiled in one file. In each of the others, it would double the time to compile.
#pragma once

#include <fmt/core.h>

#include <string>

namespace kiln {

std::string formatted_from(fmt::string_view format, fmt::format_args values);

template <class... Values>
std::string formatted(fmt::format_string<Values...> format, Values&&... values) {
  return formatted_from(format, fmt::make_format_args(values...));
}

template <class Items>
std::string joined(const Items& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += formatted("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace kiln
