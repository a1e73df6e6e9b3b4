#pragma once

#include <fmt/format.h>

#include "kiln/error.hpp"

namespace kiln {

template <class... Values>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Values...> format, Values&&... values) {
  throw Error(code, fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace kiln
