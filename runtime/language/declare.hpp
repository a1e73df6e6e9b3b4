#pragma once

#include "runtime/language/program.hpp"

namespace kiln {

constexpr std::size_t kMostArguments = 64;

/// A program with a buffer for each parameter and no steps yet. Throws if the signature is malformed.
Program declare_parameters(const Signature& signature);

}  // namespace kiln
