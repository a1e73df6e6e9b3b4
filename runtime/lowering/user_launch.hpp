// A statement that launches a user's kernel.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// Gives the view that the kernel is to write for an argument.
using FindTarget = std::function<View(const Object&)>;

void launch_user_kernel(Program& program, const detail::UserCodeState& kernel,
                        const std::vector<Object>& arguments, const FindTarget& find_target);

}  // namespace kiln
