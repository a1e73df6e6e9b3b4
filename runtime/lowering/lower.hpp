#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

/// Parses, infers dtypes and shapes, and gives each anchor and assignment a step.
Program lower(const Signature& signature);

/// The same, with steps that do not depend on the tensors' sizes.
Program lower_for_any_size(const Signature& signature);

}  // namespace kiln
