// The ways in which steps become one kernel. Each leaves behind stores that nothing may read any more.
#pragma once

#include "runtime/fusion/schedule.hpp"

namespace kiln {

/// Moves a step up to an earlier one whose kernel it could share, past those that it does not depend on.
void bring_together(Program& program);

/// Makes a reduction over a few elements pointwise work, where that lets it join its readers or suits its
/// output.
void unroll_short_reductions(Program& program);

/// Merges neighbouring pointwise steps that have one shape and read the same memory.
void merge_pointwise(Program& program);

/// Merges reductions over the same rows with the neighbours that read those rows or their results.
void merge_rows(Program& program, const StepTest& is_worthwhile);

/// Merges `m = max(t)` with a `sum(exp(t - m))` that follows it. The step then has two stores.
void merge_online_softmax(Program& program);

/// Merges a reduction by segments with the neighbours that have the shape of its terms and share their
/// memory.
void merge_segment_rows(Program& program);

/// Merges reductions over the same axes of one tensor, of which neither needs the other's result. Equal ones,
/// and equal products, are done once.
void merge_siblings(Program& program);

/// Puts a reduction of tiles before reductions that would read a matrix twice, once by rows and once by
/// columns, or whose inputs lie in different orders.
void reduce_tiles_first(Program& program);

/// Has the steps that write a temporary write the target of its one reader instead, if that only copies it.
/// A row program must still pass `can_hold_rows` there.
void skip_copies(Program& program, const StepTest& can_hold_rows);

/// Makes a pointwise step the epilogue of the anchor whose one result only it reads.
void fuse_epilogues(Program& program, Traits::Epilogue when);

// What these share.

/// In steps. The limit keeps the time to schedule in proportion to the program.
constexpr std::size_t kFarthestMove = 64;

/// Whether the anchor of step `from` would find its inputs unchanged in step `to`, by that step's own stores
/// too.
bool can_move(const Program& program, std::size_t from, std::size_t to);

/// Whether a large part of what each fold reads is one tensor.
bool share_large_input(const Fold& x, const Fold& y);

/// Whether two steps may run in either order.
bool commute(const Program& program, const Step& x, const Step& y);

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
