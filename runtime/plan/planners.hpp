// One planner for each template, in a file of the same name.
#pragma once

#include "runtime/plan/plan.hpp"

namespace kiln {

struct Problem {
  const Program& program;
  const Step& step;
  const Target& target;
};

Candidates plan_elementwise(const Problem& problem);
Candidates plan_reduction(const Problem& problem, const Reduction& reduction);
Candidates plan_product(const Problem& problem, const Product& product);
Candidates plan_pack_segments(const Problem& problem, const Pack& pack);

/// Writes where each segment starts.
Launch plan_segment_offsets(const Program& program, const View& lengths, Int rows, const View& offsets);

}  // namespace kiln
