// Runs a kernel's clusters one after another.
#pragma once

#include "tools/emulator/cluster.hpp"

namespace kiln::emulator {

constexpr unsigned kMostThreads = 1024;

/// One grid at a time. A fault of the kernel's ends it with an error that has a report.
cuda::Status run_grid(const Grid& grid);

}  // namespace kiln::emulator
