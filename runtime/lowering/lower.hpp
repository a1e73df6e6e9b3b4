#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

/// Parses, infers dtypes and shapes, and gives each anchor and assignment a step.
Program lower(const Signature& signature);

}  // namespace kiln
