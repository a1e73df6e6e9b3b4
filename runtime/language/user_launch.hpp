// A statement that launches a user's kernel.
#pragma once

#include "runtime/language/object.hpp"

namespace kiln {

/// What a launch needs to know of the program's names.
struct LaunchScope {
  /// Gives the view that the kernel is to write for this argument.
  std::function<View(const Object&)> target;

  /// Whether the argument is a value, which the kernel's writes must not change.
  std::function<bool(const Object&)> is_value;
};

void launch_user_kernel(Program& program, const detail::UserCodeState& kernel,
                        const std::vector<Object>& arguments, const LaunchScope& scope);

}  // namespace kiln
