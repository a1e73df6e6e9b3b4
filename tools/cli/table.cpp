#include "tools/cli/table.hpp"

#include <algorithm>

#include "tools/support/print.hpp"

namespace kiln::cli {

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == '\x7f'; }, ' ');
  return text;
}

void print_table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += formatted("{:<{}}", row[i], widths[i] + 2);
    line = printable(line);
    print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string size_text(std::int64_t bytes) {
  std::string text = formatted("{} B", bytes);
  auto count = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    count /= 1024;
    if (count >= 1) text = formatted("{:.1f} {}", count, unit);
  }
  return text;
}

}  // namespace kiln::cli
