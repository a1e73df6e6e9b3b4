#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

constexpr std::size_t kMostArguments = 4096;

/// A program with a buffer for each parameter and no steps yet. Throws if the signature is malformed.
Program declare_parameters(const Signature& signature);

/// Throws if it writes an argument that is declared constant, or one that may share memory with such a one.
void check_constants(const Program& program);

}  // namespace kiln
