#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

using StepTest = std::function<bool(const Step&)>;

/// Drops what is unused, fuses steps, and lays out the workspace. A row program must pass `can_hold_rows`.
void schedule(Program& program, const StepTest& can_hold_rows);

/// The same, but it fuses nothing.
void schedule_apart(Program& program);

}  // namespace kiln
