#pragma once

#include "base/formatted.hpp"
#include "kiln/error.hpp"

namespace kiln {

template <class... Values>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Values...> format, Values&&... values) {
  throw Error(code, formatted(format, std::forward<Values>(values)...));
}

/// Runs `work`, and puts `place()` in front of any error.
template <class Place, class Work>
auto within(Place place, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), formatted("{}: {}", place(), error.what()), error.log());
  }
}

/// Runs `work`, and says in any error which argument it concerns.
template <class Work>
auto about(std::string_view argument, Work work) {
  return within([&] { return formatted("'{}'", argument); }, work);
}

}  // namespace kiln
