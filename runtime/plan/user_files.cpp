#include "runtime/plan/user_files.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/core/fail.hpp"
#include "runtime/language/user_code.hpp"

namespace kiln {
namespace {

// Then the size, a space, the name, a line break and the text. No unit has this line.
constexpr std::string_view kFileLine = "\n// ==== ";

}  // namespace

std::string with_user_files(std::string unit, std::span<const UserCodeState* const> user_code) {
  std::map<std::string_view, std::string_view> texts;
  for (const UserCodeState* code : user_code) {
    for (const auto& [name, text] : code->files) {
      if (texts.try_emplace(name, text).first->second == text) continue;
      fail(ErrorCode::name,
           "{} and another function in its kernel have different files that are both named '{}'", code->name,
           name);
    }
  }
  for (const auto& [name, text] : texts) unit += formatted("{}{} {}\n{}", kFileLine, text.size(), name, text);
  return unit;
}

SplitSource split_source(std::string_view source) {
  SplitSource split = {source.substr(0, source.find(kFileLine))};
  for (source.remove_prefix(split.unit.size()); source.starts_with(kFileLine);) {
    source.remove_prefix(kFileLine.size());
    const std::string_view line = source.substr(0, source.find('\n'));
    std::size_t size = 0;
    std::from_chars(line.data(), line.data() + line.size(), size);
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    split.files.push_back(
        {std::string(line.substr(line.find(' ') + 1)), std::string(source.substr(0, size))});
    source.remove_prefix(split.files.back().text.size());
  }
  return split;
}

}  // namespace kiln
