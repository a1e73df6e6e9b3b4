#include "runtime/dispatch/templates.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "cache/hash.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/core/spelling.hpp"
#include "runtime/language/user_code.hpp"
#include "runtime/plan/user_files.hpp"

namespace kiln {
namespace {

constexpr std::string_view kInclude = "#include \"";
constexpr std::string_view kOnce = "#pragma once";

// The places in embedded_templates() of those that `source` itself includes.
std::vector<std::size_t> includes_of(std::string_view source) {
  const std::span templates = embedded_templates();
  source = split_source(source).unit;
  std::vector<std::size_t> places;
  for (auto at = source.find(kInclude); at != std::string_view::npos; at = source.find(kInclude, at)) {
    at += kInclude.size();
    const std::string_view name = source.substr(at, source.find('"', at) - at);
    const auto found = std::ranges::find(templates, name, &cuda::Header::name);
    if (found == templates.end()) fail(ErrorCode::compile, "there is no template '{}'", name);
    places.push_back(found - templates.begin());
  }
  return places;
}

void collect(std::string_view source, std::vector<cuda::Header>& headers) {
  for (const std::size_t place : includes_of(source)) {
    const cuda::Header& header = embedded_templates()[place];
    if (std::ranges::find(headers, header.name, &cuda::Header::name) != headers.end()) continue;
    collect(header.text, headers);
    headers.push_back(header);
  }
}

// `known` has each template's, or an empty string where it is yet to be worked out.
std::string digest_of(std::string_view source, std::vector<std::string>& known) {
  std::string checksums = cache::checksum(source);
  for (const std::size_t place : includes_of(source)) {
    if (known[place].empty()) known[place] = digest_of(embedded_templates()[place].text, known);
    checksums += known[place];
  }
  return cache::checksum(checksums);
}

void append_without_includes(std::string& to, std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    const bool repeats_blank = line == "\n" && to.ends_with("\n\n");
    if (!line.starts_with(kInclude) && !line.starts_with(kOnce) && !repeats_blank) to += line;
    text.remove_prefix(line.size());
  }
}

// Each in place of the first line that includes it, or of every one if it has no `#pragma once`.
class UserFileWriter {
 public:
  explicit UserFileWriter(std::span<const SourceFile> files) : files_(files) {}

  void append(std::string& to, std::string_view text) {
    for (const std::string_view line : lines_of(text)) {
      const std::string_view name = included_name(line);
      const auto file = std::ranges::find(files_, name, &SourceFile::name);
      if (file != files_.end()) {
        append(to, *file);
      } else if (!name.starts_with("prelude/") && trimmed(line) != kOnce) {
        to.append(line).append("\n");
      }
    }
  }

 private:
  void append(std::string& to, const SourceFile& file) {
    // Files that include each other without end would otherwise fill the memory.
    constexpr std::size_t kMostBytes = 64 << 20;
    if (to.size() > kMostBytes || !barred_.insert(file.name).second) return;
    to += formatted("// ---- {} ----\n", file.name);
    append(to, file.text);
    if (file.text.find(kOnce) == std::string::npos) barred_.erase(file.name);
  }

  std::span<const SourceFile> files_;
  std::set<std::string_view> barred_;
};

}  // namespace

CompilerInput::CompilerInput(std::string_view source) {
  SplitSource split = split_source(source);
  files = std::move(split.files);
  // With files of the user's, templates are written out but for the prelude, since those may have their
  // names.
  for (const cuda::Header& header : included_templates(source)) {
    if (files.empty() || header.name.starts_with("prelude/")) {
      headers.push_back(header);
      if (!files.empty()) unit += formatted("{}{}\"\n", kInclude, header.name);
    } else {
      append_without_includes(unit, header.text);
    }
  }
  if (files.empty()) {
    unit = source;
  } else {
    append_without_includes(unit, split.unit);
  }
  for (const SourceFile& file : files) headers.push_back({file.name, file.text});
}

std::vector<cuda::Header> included_templates(std::string_view source) {
  std::vector<cuda::Header> headers;
  collect(source, headers);
  return headers;
}

std::string digest_with_includes(std::string_view source) {
  static auto& known = *new std::vector<std::string>(embedded_templates().size());
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return digest_of(source, known);
}

std::string standalone(std::string_view source) {
  std::string text;
  for (const cuda::Header& header : included_templates(source)) {
    text += formatted("// ---- {} ----\n", header.name);
    append_without_includes(text, header.text);
    text += '\n';
  }
  text += "// ---- generated ----\n";
  const SplitSource split = split_source(source);
  std::string unit;
  append_without_includes(unit, split.unit);
  UserFileWriter(split.files).append(text, unit);
  return text;
}

}  // namespace kiln
