#pragma once

#include <functional>

namespace kiln {

/// What `question` returns or throws in a fork of this process, which then ends.
int ask_child_process(const std::function<int()>& question);

}  // namespace kiln
