#pragma once

#include <functional>

#include "base/integers.hpp"

namespace kiln {

/// Those that this process may run on.
int core_count();

/// For work in someone else's process. NVRTC's threads share locks, so more would gain little.
int library_threads();

/// Calls `work` with each number below `count`, on up to `threads` threads, of which this is one. Throws what
/// any call threw, once all threads have ended.
void in_parallel(Int count, int threads, const std::function<void(Int)>& work);

}  // namespace kiln
