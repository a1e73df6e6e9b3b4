#include "runtime/codegen/user_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/formatted.hpp"
#include "base/spelling.hpp"
#include "runtime/ir/user_code.hpp"

namespace kiln {
namespace {

// Then the size, a space, the name, a line break and the text. No unit has this line.
constexpr std::string_view kFileLine = "\n// ==== ";

constexpr std::string_view kOnce = "#pragma once";

// What follows the directive, if the line is one.
std::optional<std::string_view> after(std::string_view directive, std::string_view line) {
  for (const std::string_view part : {std::string_view("#"), directive}) {
    line = trimmed(line);
    if (!line.starts_with(part)) return std::nullopt;
    line.remove_prefix(part.size());
  }
  return trimmed(line);
}

// Empty if a macro gives the name.
std::string_view name_in_include(std::string_view rest) {
  return rest.starts_with('"') || rest.starts_with('<') ? rest.substr(1, rest.find_first_of("\">", 1) - 1)
                                                        : "";
}

// It may go on in the next line.
std::string_view comment_in(std::string_view rest) {
  return rest.substr(std::min({rest.find("//"), rest.find("/*"), rest.size()}));
}

std::string path_of(const UserCodeState& code, std::string_view name) {
  return formatted("user/{}/{}", code.name, name);
}

// The cache would not see a change to a file that the compiler found for itself. What is not among the files
// is an error only if the preprocessor reaches it.
std::string redirected(std::string_view name, const UserCodeState& code) {
  if (std::ranges::count(code.files, name, &SourceFile::name) > 0) {
    return formatted("#include <{}>", path_of(code, name));
  }
  if (name.empty()) return "#error an include must spell out the name of its header";
  return formatted("#error \"{}\" is not among the headers of {}", name, code.name);
}

// Errors cite the user's name for it. The comment keeps GCC from taking two definitions' copies for one file.
std::string copy_of(const SourceFile& file, const UserCodeState& code) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string copy = formatted("#line 1 \"{}\"  // Of {}.\n", file.name, code.name);
  const std::string_view text =
      std::string_view(file.text).substr(file.text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  for (const std::string_view line : lines_of(text)) {
    const auto included = after("include", line);
    copy += included ? redirected(name_in_include(*included), code) + std::string(comment_in(*included))
                     : std::string(line);
    copy += '\n';
  }
  return copy;
}

// A file that has `#pragma once` is barred for good, and any other while it is being written.
void write_out(std::string& to, std::string_view text, std::span<const SourceFile> files,
               std::set<std::string_view>& barred) {
  // Files that include each other over and over would otherwise fill the memory.
  constexpr std::size_t kMostBytes = 64 << 20;
  for (const std::string_view line : lines_of(text)) {
    const auto file =
        std::ranges::find(files, name_in_include(after("include", line).value_or("")), &SourceFile::name);
    if (file == files.end()) {
      if (trimmed(line) != kOnce) to.append(line).append("\n");
    } else if (to.size() < kMostBytes && barred.insert(file->name).second) {
      write_out(to, file->text, files, barred);
      if (file->text.find(kOnce) == std::string::npos) barred.erase(file->name);
    }
  }
}

}  // namespace

std::string inclusion_of(const UserCodeState& code) {
  std::set<std::string_view> macros;
  for (const SourceFile& file : code.files) {
    for (const std::string_view line : lines_of(file.text)) {
      const auto words = words_in(after("define", line).value_or(""));
      if (!words.empty()) macros.insert(words.front());
    }
  }
  std::string lines = formatted("#include <{}>\n", path_of(code, code.files.front().name));
  for (const std::string_view macro : macros) {
    // A header that also serves the host defines these only where they are missing.
    if (!macro.starts_with("__") && !macro.starts_with("KILN_")) lines += formatted("#undef {}\n", macro);
  }
  return lines;
}

std::string with_user_files(std::string unit, std::span<const UserCodeState* const> user_code) {
  for (const UserCodeState* code : user_code) {
    for (const SourceFile& file : code->files) {
      const std::string text = copy_of(file, *code);
      unit += formatted("{}{} {}\n{}", kFileLine, text.size(), path_of(*code, file.name), text);
    }
  }
  return unit;
}

std::string with_files_written_out(std::string_view unit, std::span<const SourceFile> files) {
  std::string text;
  std::set<std::string_view> barred;
  write_out(text, unit, files, barred);
  return text;
}

std::string_view unit_in(std::string_view source) { return source.substr(0, source.find(kFileLine)); }

std::vector<SourceFile> user_files_in(std::string_view source) {
  std::vector<SourceFile> files;
  for (source.remove_prefix(unit_in(source).size()); source.starts_with(kFileLine);) {
    source.remove_prefix(kFileLine.size());
    const std::string_view line = source.substr(0, source.find('\n'));
    std::size_t size = 0;
    std::from_chars(line.data(), line.data() + line.size(), size);
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    files.push_back({std::string(line.substr(line.find(' ') + 1)), std::string(source.substr(0, size))});
    source.remove_prefix(files.back().text.size());
  }
  return files;
}

}  // namespace kiln
