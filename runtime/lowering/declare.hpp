#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

/// A program with a buffer for each parameter and no steps yet. Throws if the signature is malformed.
Program declare_parameters(const Signature& signature);

}  // namespace kiln
