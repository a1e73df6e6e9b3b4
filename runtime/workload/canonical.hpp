// Which parts of a signature decide its kernels.
#pragma once

#include <set>

#include "kiln/signature.hpp"

namespace kiln {

/// The same for all calls that differ only in scalars' values or in arguments that the program does not use.
/// `needed_values` are those of the signature's Program.
Signature canonical_signature(const Signature& signature, const std::set<int>& needed_values);

/// In a workload, an argument that the program does not use is a misspelt one.
void check_arguments_are_used(const Signature& signature);

}  // namespace kiln
