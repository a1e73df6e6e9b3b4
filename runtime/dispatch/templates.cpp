#include "runtime/dispatch/templates.hpp"

#include <algorithm>

#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

constexpr std::string_view kInclude = "#include \"";

void collect(std::string_view source, std::vector<cuda::Header>& headers) {
  for (auto at = source.find(kInclude); at != std::string_view::npos; at = source.find(kInclude, at)) {
    at += kInclude.size();
    const std::string_view name = source.substr(at, source.find('"', at) - at);
    if (std::ranges::find(headers, name, &cuda::Header::name) != headers.end()) continue;
    const auto found = std::ranges::find(embedded_templates(), name, &cuda::Header::name);
    if (found == embedded_templates().end()) fail(ErrorCode::compile, "there is no template '{}'", name);
    collect(found->text, headers);
    headers.push_back(*found);
  }
}

void append_without_includes(std::string& to, std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    const bool repeats_blank = line == "\n" && to.ends_with("\n\n");
    if (!line.starts_with(kInclude) && !line.starts_with("#pragma once") && !repeats_blank) to += line;
    text.remove_prefix(line.size());
  }
}

}  // namespace

std::vector<cuda::Header> included_templates(std::string_view source) {
  std::vector<cuda::Header> headers;
  collect(source, headers);
  return headers;
}

std::string standalone(std::string_view source) {
  std::string text;
  for (const cuda::Header& header : included_templates(source)) {
    text += formatted("// ---- {} ----\n", header.name);
    append_without_includes(text, header.text);
    text += '\n';
  }
  text += "// ---- generated ----\n";
  append_without_includes(text, source);
  return text;
}

}  // namespace kiln
