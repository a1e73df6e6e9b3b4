#include "runtime/workload/workload.hpp"

#include <set>
#include <sstream>

#include "runtime/ir/user_code.hpp"
#include "runtime/workload/definition.hpp"

namespace kiln {
namespace {

constexpr int kFormatVersion = 1;

// Follows the parser through the text, and takes each op from it as it ends.
class Reader {
 public:
  Reader(std::string_view text, std::string_view name)
      : text_(text), name_(name), stream_(std::string(text)) {}

  // What is left when the ops are gone.
  Json parse() {
    // The parser would take a null character for the end of the file.
    if (text_.find('\0') != std::string_view::npos) fail(ErrorCode::syntax, "it is not UTF-8 text");
    try {
      return Json::parse(stream_, std::bind_front(&Reader::visit, this), true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
      refuse(error.what());
    }
  }

  Workload ops;
  std::vector<std::pair<Json, Int>> definitions;  ///< With their lines.

 private:
  using Event = Json::parse_event_t;

  std::size_t position() { return stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in); }

  Int line_at(std::size_t position) {
    line_ += std::ranges::count(text_.substr(counted_, position - counted_), '\n');
    counted_ = position;
    return line_;
  }

  bool visit(int depth, Event event, const Json& parsed) {
    // Deep nesting would overflow the stack later, and an object finds its keys one by one.
    constexpr int kMostDepth = 16;
    constexpr std::size_t kMostKeys = 1024;
    constexpr int kDepthOfOps = 2;
    // The parser has looked one character beyond a number.
    const Int line = line_at(position() - (event == Event::value && parsed.is_number() ? 1 : 0));
    if (depth > kMostDepth) {
      fail(ErrorCode::syntax, "line {}: it is nested more than {} deep", line, kMostDepth);
    }
    if (event == Event::object_start) keys_.emplace_back();
    if (event == Event::object_end) keys_.pop_back();
    if (event == Event::key) {
      if (!keys_.back().insert(parsed.get<std::string>()).second) {
        fail(ErrorCode::syntax, "line {}: the key {} appears twice in one object", line, one_line(parsed));
      }
      if (keys_.back().size() > kMostKeys) {
        fail(ErrorCode::limit, "line {}: an object has too many keys", line);
      }
      if (depth == 1) is_in_ops_ = parsed == "ops";
      return true;
    }
    if (depth != kDepthOfOps || !is_in_ops_) return true;
    if (event != Event::object_end && event != Event::array_end) op_line_ = line;
    if (event == Event::object_start || event == Event::array_start) return true;
    if (parsed.contains("define")) {
      definitions.emplace_back(parsed, op_line_);
      return false;
    }
    const std::string name = parsed.contains("name") ? " " + one_line(parsed["name"]) : "";
    ops.push_back(
        {one_line(parsed), formatted("{}: op {}{} at line {}", name_, ops.size() + 1, name, op_line_)});
    return false;
  }

  [[noreturn]] void refuse(std::string_view what) {
    // What lies between the last thing that made sense and the one that did not.
    const std::size_t start = counted_;
    const std::string_view rest = text_.substr(start, position() - start);
    const bool ends_early = what.find("unexpected ']'") != std::string_view::npos ||
                            what.find("unexpected '}'") != std::string_view::npos ||
                            what.find("unexpected ','") != std::string_view::npos;
    if (ends_early && rest.find(',') != std::string_view::npos) {
      const std::size_t comma = start + (rest.ends_with(',') ? rest.size() - 1 : rest.find(','));
      fail(ErrorCode::syntax, "line {}, column {}: a stray comma; remove it", line_at(comma),
           comma - text_.rfind('\n', comma));
    }
    const char* advice = "";
    if (rest.ends_with('#')) advice = ". A comment starts with //.";
    if (rest.ends_with('\'')) advice = ". A string needs double quotes.";
    // Python's json module writes NaN and Infinity.
    if (rest.ends_with('N') || rest.ends_with('I')) {
      advice = R"(. Write NaN as "nan", and infinity as "inf".)";
    }
    fail(ErrorCode::syntax, "it is not JSON: {}{}", what.substr(what.find("] ") + 2), advice);
  }

  std::string_view text_;
  std::string_view name_;
  std::istringstream stream_;
  std::vector<std::set<std::string>> keys_;
  bool is_in_ops_ = false;
  std::size_t counted_ = 0;
  Int line_ = 1;
  Int op_line_ = 1;
};

// A definition with an id serves the ops that ask for it, so that a recording can hold each version of one
// name.
class Definitions {
 public:
  std::vector<UserCode> all;

  void add(const Json& definition, const std::filesystem::path& folder) {
    const UserCode code = read_definition(definition, folder);
    add_user_code(all, code);
    const std::string& name = UserCodeState::of(code).name;
    if (definition.contains("id")) {
      if (by_id_.try_emplace(one_line(definition["id"]), code).first->second == code) return;
      fail(ErrorCode::name, "two definitions have the id {}", one_line(definition["id"]));
    }
    if (find_user_code(by_name_, name) != nullptr) fail(ErrorCode::name, "'{}' is defined twice", name);
    by_name_.push_back(code);
  }

  // What is malformed stays in the op, for Sweep to refuse.
  void attach_to(Op& op) const {
    Json fields = Json::parse(op.json);
    if (!fields.contains("program") || !fields["program"].is_string()) return;
    op.user_code = user_code_named_in(fields["program"].get_ref<const std::string&>(), by_name_);
    if (!fields.contains("uses") || !fields["uses"].is_array()) return;
    Json others = Json::array();
    for (const Json& used : fields["uses"]) {
      const auto found = by_id_.find(one_line(used));
      found != by_id_.end() ? add_user_code(op.user_code, found->second) : others.push_back(used);
    }
    fields["uses"] = others;
    op.json = one_line(fields);
  }

 private:
  std::vector<UserCode> by_name_;
  std::map<std::string, UserCode> by_id_;
};

Workload read_ops(std::string_view text, std::string_view name, const std::filesystem::path& folder,
                  Definitions& definitions) {
  if (std::ssize(text) > kMostWorkloadBytes) {
    fail(ErrorCode::limit, "a workload may have {} MiB at most", kMostWorkloadBytes >> 20);
  }
  if (trimmed(text).empty()) fail(ErrorCode::syntax, "it is empty");
  Reader reader(text, name);
  const Json rest = reader.parse();
  require(!rest.contains("version") || !rest["version"].is_string(), "'version'", "a number, without quotes");
  if (rest.contains("version") && rest["version"] != kFormatVersion) {
    fail(ErrorCode::argument, "its version is {}, and this Kiln reads version {}", one_line(rest["version"]),
         kFormatVersion);
  }
  check_fields(rest, "the workload", {"version", "ops"});
  require(rest.contains("version"), "a workload", R"(an object with "version" and "ops")");
  require(rest.value("ops", Json()).is_array(), "'ops'", "a list");
  if (reader.definitions.empty()) return std::move(reader.ops);
  for (const auto& item : reader.definitions) {
    within([&] { return formatted("the definition at line {}", item.second); },
           [&] { definitions.add(item.first, folder); });
  }
  for (Op& op : reader.ops) definitions.attach_to(op);
  return std::move(reader.ops);
}

}  // namespace

Workload read_workload(std::string_view text, std::string_view name, const std::filesystem::path& folder) {
  Definitions definitions;
  return within([&] { return name; }, [&] { return read_ops(text, name, folder, definitions); });
}

std::vector<UserCode> read_definitions(std::string_view text, std::string_view name,
                                       const std::filesystem::path& folder) {
  Definitions definitions;
  within([&] { return name; }, [&] { read_ops(text, name, folder, definitions); });
  if (definitions.all.empty()) fail(ErrorCode::argument, "{} defines no function and no kernel", name);
  return std::move(definitions.all);
}

std::vector<std::string> lines_for(const Op& op) {
  if (op.user_code.empty()) return {op.json};
  std::vector<std::string> lines;
  Json fields = Json::parse(op.json);
  Json uses = Json::array();
  for (const UserCode& code : op.user_code) {
    lines.push_back(one_line(definition_of(code)));
    uses.push_back(UserCodeState::of(code).digest);
  }
  for (const Json& own : fields.value("uses", Json::array())) uses.push_back(own);
  fields["uses"] = uses;
  lines.push_back(one_line(fields));
  return lines;
}

std::string write_workload(const Workload& workload) {
  std::string text(kWorkloadOpening);
  std::set<std::string> definitions;
  for (const Op& op : workload) {
    const std::vector<std::string> lines = lines_for(op);
    for (const std::string& line : lines) {
      if (&line != &lines.back() && !definitions.insert(line).second) continue;
      text.append(text == kWorkloadOpening ? "\n" : ",\n").append(line);
    }
  }
  return text.append(kWorkloadClosing);
}

}  // namespace kiln
