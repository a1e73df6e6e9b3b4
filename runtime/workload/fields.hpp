// What the readers of a workload and of its ops ask of JSON.
#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.hpp"
#include "base/spelling.hpp"

namespace kiln {

/// Arguments have an order, so objects keep theirs.
using Json = nlohmann::ordered_json;

inline std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline void require(bool holds, std::string_view what, std::string_view wanted) {
  if (!holds) fail(ErrorCode::argument, "{} must be {}", what, wanted);
}

/// Sets a member of one of an op's objects, such as "options". An op that is malformed stays so, for Sweep to
/// refuse.
inline void set_member(Json& op, const char* field, const std::string& name, const Json& value) {
  if (op.is_object() && op.value(field, Json::object()).is_object()) op[field][name] = value;
}

inline int read_small_integer(const Json& value, std::string_view what) {
  require(value.is_number_integer() && value >= 0 && value <= std::numeric_limits<int>::max(), what,
          "an integer, 0 or more");
  return value.get<int>();
}

/// A misspelt field would otherwise change, unseen, which kernels are built.
inline void check_fields(const Json& object, std::string_view what,
                         const std::vector<std::string_view>& known) {
  require(object.is_object(), what, "an object");
  for (const auto& field : object.items()) {
    if (std::ranges::find(known, field.key()) == known.end()) {
      fail(ErrorCode::name, "unknown field '{}' in {}{}; the fields are {}", field.key(), what,
           suggestion(field.key(), known), joined(known, ", "));
    }
  }
}

/// Those of its strings, at any depth.
inline std::set<std::string> words_in_values(const Json& json) {
  std::set<std::string> words;
  if (json.is_string()) {
    for (const std::string_view word : words_in(json.get_ref<const std::string&>())) words.emplace(word);
  } else if (json.is_structured()) {
    for (const Json& part : json) words.merge(words_in_values(part));
  }
  return words;
}

/// A sweep that changes nothing would pass for one that covers every size.
inline void check_variable_is_used(const std::string& name, const std::set<std::string>& words) {
  if (words.contains(name)) return;
  fail(ErrorCode::name, "no argument uses the variable '{}'{}", name,
       suggestion(name, {words.begin(), words.end()}));
}

}  // namespace kiln
