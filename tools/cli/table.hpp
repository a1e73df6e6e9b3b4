#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cli {

using Row = std::vector<std::string>;

/// Users' text, with spaces in place of control characters.
std::string printable(std::string text);

/// In columns, and printable.
void print_table(const std::vector<Row>& rows);

/// As "12.5 MiB".
std::string size_text(std::int64_t bytes);

}  // namespace kiln::cli
