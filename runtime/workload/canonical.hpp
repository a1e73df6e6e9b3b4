// Which parts of a signature decide its kernels.
#pragma once

#include <set>

#include "kiln/signature.hpp"
#include "kiln/size_range.hpp"

namespace kiln {

/// The same for all calls that differ only in scalars' values or in arguments that the program does not use.
/// `needed_values` are those of the signature's Program.
Signature canonical_signature(const Signature& signature, const std::set<int>& needed_values);

/// The same for one of the ranges' signatures. It keeps every scalar, and strides that are row-major at this
/// size alone.
Signature canonical_sweep(const Signature& signature, const SizeRanges& ranges);

/// In a workload, an argument that the program does not use is a misspelt one.
void check_arguments_are_used(const Signature& signature);

}  // namespace kiln
