// One planner for each template, in a file of the same name. Each gives a candidate or throws. For a general
// problem, each returns the candidate that suits these extents, followed by any that it would choose for
// others.
#pragma once

#include "runtime/plan/problem.hpp"

namespace kiln {

constexpr const char* kGeneralReason = "single elements and wide indices suit any size and alignment";

Candidates plan_elementwise(const Problem& problem);
Candidates plan_reduction(const Problem& problem, const Reduction& reduction);
Candidates plan_row_program(const Problem& problem, const RowProgram& anchor);
Candidates plan_product(const Problem& problem, const Product& product);
Candidates plan_pack_segments(const Problem& problem, const Pack& pack);
Candidates plan_unpack_segments(const Problem& problem, const Unpack& unpack);
Candidates plan_reduce_segments(const Problem& problem, const SegmentReduction& reduction);
Candidates plan_user_kernel(const Problem& problem, const UserLaunch& anchor);

/// Whether the step, a row program, can read its rows just once and in whole cache lines.
bool can_hold_rows(const Problem& problem);

/// For a formula whose axes are collapsed in the order of its outputs. Nothing if no input disagrees with
/// that.
std::optional<Candidate> plan_tiled(const Problem& problem, const Formula& formula);

/// Puts the launches that check the lengths and write `written_offsets` before the candidate's others.
void write_offsets_first(const Problem& problem, const Segments& segments, bool is_32_bits,
                         Candidate& candidate);
View written_offsets(const Segments& segments, bool is_32_bits);

/// Gives kLateScratch `bytes` after the candidate's others.
void settle_late_scratch(Candidate& candidate, Int bytes);

}  // namespace kiln
