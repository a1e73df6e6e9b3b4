// The planner of each kind of step. It gives its candidates, best first, or throws. For a general problem, it
// gives the candidate that suits these extents, followed by any that it would choose for others.
#pragma once

#include "runtime/kernels/problem.hpp"

namespace kiln {

constexpr const char* kGeneralReason = "single elements and wide indices suit any size and alignment";

Candidates plan_step(const Problem& problem, const Pointwise& pointwise);
Knobs knobs_of(const Pointwise& pointwise);

Candidates plan_step(const Problem& problem, const Reduction& reduction);
Knobs knobs_of(const Reduction& reduction);

Candidates plan_step(const Problem& problem, const RowProgram& rows);
Knobs knobs_of(const RowProgram& rows);

Candidates plan_step(const Problem& problem, const TileReduction& tiles);
Knobs knobs_of(const TileReduction& tiles);

Candidates plan_step(const Problem& problem, const Scan& scan);
Knobs knobs_of(const Scan& scan);

Candidates plan_step(const Problem& problem, const Sort& sort);
Knobs knobs_of(const Sort& sort);

Candidates plan_step(const Problem& problem, const Search& search);
Knobs knobs_of(const Search& search);

Candidates plan_step(const Problem& problem, const Histogram& histogram);
Knobs knobs_of(const Histogram& histogram);

Candidates plan_step(const Problem& problem, const Draw& draw);
Knobs knobs_of(const Draw& draw);

Candidates plan_step(const Problem& problem, const Product& product);
Knobs knobs_of(const Product& product);

Candidates plan_step(const Problem& problem, const ProductWithPrologue& fused);
Knobs knobs_of(const ProductWithPrologue& fused);

Candidates plan_step(const Problem& problem, const ReducedProduct& reduced);
Knobs knobs_of(const ReducedProduct& reduced);

Candidates plan_step(const Problem& problem, const Attention& attention);
Knobs knobs_of(const Attention& attention);

Candidates plan_step(const Problem& problem, const Pack& pack);
Knobs knobs_of(const Pack& pack);

Candidates plan_step(const Problem& problem, const Unpack& unpack);
Knobs knobs_of(const Unpack& unpack);

Candidates plan_step(const Problem& problem, const SegmentReduction& reduction);
Knobs knobs_of(const SegmentReduction& reduction);

Candidates plan_step(const Problem& problem, const UserLaunch& anchor);
Knobs knobs_of(const UserLaunch& anchor);

/// Whether the step, a row program, can read its rows just once and in whole cache lines.
bool can_hold_rows(const Problem& problem);

/// Nothing, unless the reduction's terms come from two tensors that broadcast against each other.
Candidates plan_as_product(const Problem& problem, const Reduction& reduction);

/// For a step on segments that has nothing to write.
Candidate plan_length_check(const Problem& problem, const std::vector<Segments>& all);

}  // namespace kiln
