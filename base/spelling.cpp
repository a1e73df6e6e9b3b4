#include "base/spelling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <sstream>

#include "base/fail.hpp"

namespace kiln {
namespace {

// The fewest letters to add, drop, change or swap with a neighbour.
std::size_t edits_between(std::string_view x, std::string_view y) {
  std::vector<std::size_t> row(y.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= x.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= y.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (x[i - 1] == y[j - 1] ? 0 : 1)});
      const bool is_swap = i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1];
      if (is_swap) row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find(',', begin);
    items.push_back(trimmed(text.substr(begin, end - begin)));
  }
  if (items.size() > 1 && std::ranges::any_of(items, &std::string_view::empty)) {
    fail(ErrorCode::syntax, "'{}' has a stray comma; remove it", text);
  }
  return items;
}

std::vector<std::string> split_at_colons(const std::string& list) {
  std::vector<std::string> paths;
  std::istringstream stream(list);
  for (std::string path; std::getline(stream, path, ':');) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

std::vector<std::string_view> words_in(std::string_view text) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::vector<std::string_view> words;
  for (std::size_t begin = text.find_first_of(kLetters); begin != std::string_view::npos;) {
    const std::size_t end = text.find_first_not_of(kLetters, begin);
    words.push_back(text.substr(begin, end - begin));
    begin = text.find_first_of(kLetters, end);
  }
  return words;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::string shortened(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  const auto continues_character = [](unsigned char byte) { return (byte & 0xc0U) == 0x80; };
  while (most > 0 && continues_character(text[most])) --most;
  return std::string(text.substr(0, most)) + "...";
}

bool is_utf8(std::string_view text) {
  constexpr std::array<unsigned, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  while (!text.empty()) {
    const auto lead = static_cast<std::uint8_t>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 1 || length >= kLeastOfLength.size() || length > text.size()) return false;
    unsigned point = lead & (0x7fU >> length);
    for (std::size_t i = 1; i < length; ++i) {
      const auto next = static_cast<std::uint8_t>(text[i]);
      if (std::countl_one(next) != 1) return false;
      point = (point << 6U) | (next & 0x3fU);
    }
    const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    if (point < kLeastOfLength.at(length) || point > 0x10ffff || is_surrogate) return false;
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return true;
}

std::string suggestion(std::string_view word, const std::vector<std::string_view>& known) {
  constexpr std::size_t kLongest = 64;
  constexpr std::size_t kShortestStem = 3;
  if (word.size() > kLongest) return {};
  const std::string typed = lower_case(word);
  std::size_t fewest = std::max<std::size_t>(word.size() / 3, 1) + 1;
  std::string_view nearest;
  for (const std::string_view name : known) {
    const std::string lower = lower_case(name);
    std::size_t edits = edits_between(typed, lower);
    // As "alignment" for "align", or "exact" for "exact_shapes". Any closer name still wins.
    const bool shares_stem = std::min(lower.size(), typed.size()) >= kShortestStem &&
                             (typed.starts_with(lower) || lower.starts_with(typed));
    if (shares_stem && nearest.empty()) edits = std::min(edits, fewest - 1);
    if (edits >= fewest) continue;
    fewest = edits;
    nearest = name;
  }
  return nearest.empty() ? "" : formatted(" (did you mean '{}'?)", nearest);
}

}  // namespace kiln
