// Turns a recording's many sizes into sweeps.
#pragma once

#include "runtime/workload/workload.hpp"

namespace kiln {

/// Calls that differ in one size, and in numbers that follow it, become one op for all the sizes from the
/// least to the greatest. The result covers every call of `recording`.
Workload condensed(const Workload& recording);

}  // namespace kiln
