#pragma once

#include "runtime/kernels/problem.hpp"

namespace kiln {

/// Nothing, unless the inputs that all rows share would take many loads. The formula's axes are collapsed,
/// and in the order of its first output. `width` divides its rows, and `peeled_width` is that of rows that
/// are cut.
std::optional<Candidate> plan_outer(const Problem& problem, Formula formula, int width, int peeled_width);

}  // namespace kiln
