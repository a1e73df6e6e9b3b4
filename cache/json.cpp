#include "cache/json.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cache {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Description, name, program, dtypes, arch, format, compiler, figures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::Item, name, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, kiln, archs, compilers, workload_size, entries)

namespace {

std::string one_line(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

// Deep nesting would overflow the stack of whatever copies or prints it.
json parse_shallow(std::string_view text) {
  constexpr int kMostDepth = 16;
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_in_string = !is_in_string;
    if (!is_in_string && (c == ']' || c == '}')) --depth;
    if (!is_in_string && (c == '[' || c == '{') && ++depth > kMostDepth) {
      throw std::runtime_error("its JSON is nested too deep");
    }
  }
  return json::parse(text);
}

}  // namespace

std::string Description::program_field(const std::string& program) {
  return R"("program":)" + one_line(program);
}

std::string Description::to_json() const {
  json fields = *this;
  if (!call.empty()) fields["call"] = json::parse(call);
  return one_line(fields);
}

Description Description::from_json(std::string_view text) {
  const json fields = parse_shallow(text);
  auto description = fields.get<Description>();
  if (fields.contains("call")) description.call = one_line(fields["call"]);
  return description;
}

std::string Manifest::to_json() const { return one_line(*this); }
Manifest Manifest::from_json(std::string_view text) { return json::parse(text).get<Manifest>(); }

std::optional<double> version_in(std::string_view text) {
  std::optional<double> version;
  bool is_at_version = false;
  // Only the outermost object is kept, since the rest may be of any size and depth.
  const auto visit = [&](int depth, json::parse_event_t event, const json& item) {
    if (is_at_version && item.is_number()) version = item.get<double>();
    is_at_version = depth == 1 && event == json::parse_event_t::key && item == "version";
    return depth == 0 || is_at_version;
  };
  const json ignored = json::parse(text, visit, false);
  return version;
}

}  // namespace kiln::cache
