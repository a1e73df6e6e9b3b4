// The ways in which steps become one kernel. Each leaves behind stores that nothing may read any more.
#pragma once

#include "runtime/fusion/schedule.hpp"

namespace kiln {

/// Merges neighbouring pointwise steps that have one shape and read the same memory.
void merge_pointwise(Program& program);

/// Merges reductions over the same rows with the neighbours that read those rows or their results.
void merge_rows(Program& program, const StepTest& is_worthwhile);

/// Merges `m = max(t)` with a `sum(exp(t - m))` that follows it. The step then has two stores.
void merge_online_softmax(Program& program);

/// Merges a reduction by segments with the neighbours that have the shape of its terms and share their
/// memory.
void merge_segment_rows(Program& program);

/// Has the steps that write a temporary write the target of its one reader instead, if that only copies it.
/// A row program must still pass `can_hold_rows` there.
void skip_copies(Program& program, const StepTest& can_hold_rows);

/// Makes a pointwise step the epilogue of the anchor whose one result only it reads.
void fuse_epilogues(Program& program, Traits::Epilogue when);

// What these share.

/// In steps. The limit keeps the time to schedule in proportion to the program.
constexpr std::size_t kFarthestMove = 64;

/// Whether the strides of all that a pointwise step reads and writes can express `shape`.
bool can_take_shape(const Step& pointwise, const Dims& shape);

/// Replaces a step by what `merged` makes of an earlier one and itself, if the earlier can pass those
/// between.
void merge_pairs(Program& program,
                 const std::function<std::optional<Step>(const Step&, const Step&)>& merged);

/// Puts the values of earlier stores over `shape` in place of the loads in `root` that read them back. False
/// if a load needs another thread's value.
bool forward(const Program& program, const std::vector<Store>& stores, const Dims& shape, NodePtr& root);

}  // namespace kiln
