#include "runtime/compile/templates.hpp"

#include <algorithm>
#include <mutex>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/spelling.hpp"
#include "runtime/codegen/user_files.hpp"

namespace kiln {
namespace {

constexpr std::string_view kInclude = "#include \"";

// The places in embedded_templates() of those that `source` itself includes.
std::vector<std::size_t> includes_of(std::string_view source) {
  const std::span templates = embedded_templates();
  source = unit_in(source);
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
  std::string checksums = checksum(source);
  for (const std::size_t place : includes_of(source)) {
    if (known[place].empty()) known[place] = digest_of(embedded_templates()[place].text, known);
    checksums += known[place];
  }
  return checksum(checksums);
}

void append_without_includes(std::string& to, std::string_view text) {
  for (const std::string_view line : lines_of(text)) {
    const bool repeats_blank = line.empty() && to.ends_with("\n\n");
    if (line.starts_with(kInclude) || line.starts_with("#pragma once") || repeats_blank) continue;
    to.append(line).append("\n");
  }
}

}  // namespace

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
  std::string unit;
  append_without_includes(unit, unit_in(source));
  return text + with_files_written_out(unit, user_files_in(source));
}

}  // namespace kiln
