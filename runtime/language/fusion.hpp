// The ways in which steps become one kernel. Each leaves behind stores that nothing may read any more.
#pragma once

#include "runtime/language/program.hpp"

namespace kiln {

/// Merges neighbouring elementwise steps that have one shape and read the same memory.
void merge_elementwise(Program& program);

/// Merges reductions over the same rows with the neighbours that read those rows or their results.
void merge_rows(Program& program, const StepTest& is_worthwhile);

/// Merges `m = max(t)` with a `sum(exp(t - m))` that follows it. The step then has two stores.
void merge_peaks(Program& program);

/// Makes an elementwise step the epilogue of the anchor whose results only it reads.
void fuse_epilogues(Program& program, const StepTest& is_producer);

}  // namespace kiln
