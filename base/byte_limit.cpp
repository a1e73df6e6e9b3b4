#include "base/byte_limit.hpp"

#include <charconv>
#include <optional>

#include "base/fail.hpp"

namespace kiln {
namespace {

// Nothing for what is no unit.
std::optional<double> bytes_in_unit(std::string_view text) {
  std::string unit;
  for (const char c : text) {
    if (c != ' ') unit += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  if (unit.empty() || unit == "B") return 1;
  double binary = 1;
  double decimal = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    binary *= 1024;
    decimal *= 1000;
    if (unit == prefix || unit == prefix + "I" || unit == prefix + "IB") return binary;
    if (unit == prefix + "B") return decimal;
  }
  return std::nullopt;
}

}  // namespace

std::int64_t read_byte_limit(std::string_view text) {
  if (text == "none") return kNoLimit;
  double count = 0;
  const char* unit =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed).ptr;
  const double bytes = count * bytes_in_unit(text.substr(unit - text.data())).value_or(0);
  // Some tools take 0 for no limit, and others for no cache.
  if (bytes >= 1 && bytes < 0x1p63) return static_cast<std::int64_t>(bytes);
  fail(ErrorCode::argument, "'{}' is not a size above 0, such as 500M or 2GiB, or 'none' for no limit", text);
}

}  // namespace kiln
