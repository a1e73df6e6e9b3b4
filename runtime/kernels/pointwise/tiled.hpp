#pragma once

#include "runtime/kernels/problem.hpp"

namespace kiln {

/// For a formula whose axes are collapsed in the order of its outputs. Nothing if no input disagrees with
/// that.
std::optional<Candidate> plan_tiled(const Problem& problem, const Formula& formula);

}  // namespace kiln
