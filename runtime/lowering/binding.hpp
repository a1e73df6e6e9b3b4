// How a call's arguments reach a function's parameters.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// A keyword that may stand for the parameter `lengths`.
constexpr std::string_view kOffsets = "offsets";

struct Callee {
  std::string_view name;
  std::vector<std::string_view> parameters;
  std::size_t required;  ///< How many of the first have no default.
};

/// An object for each parameter, which is None where the call leaves it out.
std::vector<Object> bind_arguments(const Callee& callee, const std::vector<Object>& arguments);

}  // namespace kiln
