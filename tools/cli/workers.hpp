// Work in child processes. NVRTC's threads share locks, and a crash in it then costs one kernel.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "base/integers.hpp"

namespace kiln::cli {

/// From the first call on, SIGINT and SIGTERM only set this. A second signal ends the process.
const std::atomic<bool>& is_interrupted();

/// After a signal, says so and ends the process as that would have, so that a shell stops its script too.
void end_if_interrupted();

struct Outcome {
  std::string text;  ///< What the work returned, or else how its process ended.
  bool has_returned = true;
};

/// Forks up to `processes` times, and has the children call `work` with each number below `count`. This
/// process hears of each through `report`. After an interruption, work that has begun is finished.
void run_in_workers(Int count, int processes, const std::function<std::string(Int)>& work,
                    const std::function<void(Int, const Outcome&)>& report);

}  // namespace kiln::cli
