#pragma once

#include "runtime/ir/steps/program.hpp"
#include "tools/support/host_array.hpp"

namespace kiln::cli {

/// Random, yet valid as the lengths, offsets or indices that the program takes it for. Nothing, if any values
/// will do.
std::optional<HostArray> constrained_argument(const Program& program, int buffer, Fill fill = Fill::uniform);

}  // namespace kiln::cli
