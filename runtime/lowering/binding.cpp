#include "runtime/lowering/binding.hpp"

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/syntax/advice.hpp"

namespace kiln {

std::vector<Object> bind_arguments(const Callee& callee, const std::vector<Object>& arguments) {
  const auto& parameters = callee.parameters;
  const auto refuse = [&](const std::string& problem) {
    fail(ErrorCode::argument, "{}({}) {}", callee.name, joined(parameters, ", "), problem);
  };
  const auto is_alias = [&](const std::string& keyword) {
    return keyword == kOffsets && std::ranges::count(parameters, kOffsets) == 0 &&
           std::ranges::count(parameters, "lengths") > 0;
  };
  std::vector<Object> bound(parameters.size());
  std::vector<bool> given(parameters.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& keyword = arguments[i].keyword;
    if (keyword.empty() && i > 0 && !arguments[i - 1].keyword.empty()) {
      refuse("takes its named arguments last");
    }
    const std::string_view name = is_alias(keyword) ? "lengths" : std::string_view(keyword);
    const std::size_t at = keyword.empty() ? i : std::ranges::find(parameters, name) - parameters.begin();
    if (at == parameters.size() && keyword.empty()) {
      refuse(formatted("does not take {} arguments", arguments.size()));
    }
    if (at == parameters.size()) {
      const std::string advice = advice_on_keyword(keyword);
      refuse(formatted("has no parameter '{}'{}", keyword,
                       advice.empty() ? suggestion(keyword, parameters) : advice));
    }
    if (given[at] && is_alias(keyword) != is_alias(bound[at].keyword)) {
      refuse("takes 'lengths' or 'offsets', and not both");
    }
    if (given[at]) refuse(formatted("is given '{}' twice", keyword));
    given[at] = true;
    bound[at] = arguments[i];
  }
  for (std::size_t i = 0; i < callee.required; ++i) {
    if (!given[i]) refuse(formatted("is missing '{}'", parameters[i]));
  }
  return bound;
}

}  // namespace kiln
