#pragma once

#include <cstdio>

#include "base/formatted.hpp"

namespace kiln {

/// Throws if the file does not take it all.
void write_text(std::FILE* file, std::string_view text);

template <class... Values>
void print(fmt::format_string<Values...> format, Values&&... values) {
  write_text(stdout, formatted_from(format, fmt::make_format_args(values...)));
}

/// A line on stderr.
inline void complain(std::string_view message) { write_text(stderr, formatted("kiln: {}\n", message)); }

}  // namespace kiln
