#pragma once

#include <fmt/format.h>

#include <string>

namespace kiln {

std::string formatted_from(fmt::string_view format, fmt::format_args values);

/// fmt::format, whose machinery would otherwise be compiled again in each file, and double its time.
template <class... Values>
std::string formatted(fmt::format_string<Values...> format, Values&&... values) {
  return formatted_from(format, fmt::make_format_args(values...));
}

}  // namespace kiln
