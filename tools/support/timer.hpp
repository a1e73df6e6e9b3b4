// Times an operation on the GPU, by the method of docs/performance.md.
#pragma once

#include "kiln/kiln.hpp"

namespace kiln {

/// Microseconds a launch. `values` are those of Operation::launch, contiguous, and may be overwritten.
double time_operation(Runtime& runtime, const Settings& settings, const Operation& operation,
                      const std::vector<Value>& values);

}  // namespace kiln
