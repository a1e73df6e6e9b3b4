#pragma once

#include "runtime/kernels/axes.hpp"
#include "runtime/kernels/candidate.hpp"
#include "runtime/kernels/variation.hpp"
#include "runtime/target/target.hpp"

namespace kiln {

/// What a planner is asked.
struct Problem {
  const Program& program;
  const Step& step;
  const Target& target;

  /// Asks for kernels whose source says nothing of extents, strides or alignments.
  bool is_general = false;
  Variation variation = {};

  /// What each of the answers starts with, if this is part of a larger problem.
  const Candidate* earlier = nullptr;

  /// Whether the fold must take its terms in the one order that batch invariance sets for its kind of step.
  bool fixes_order_of(const Fold& fold) const { return program.is_batch_invariant && !fold.is_exact(); }

  InputOrder input_order() const { return is_general ? InputOrder::as_used : InputOrder::largest_first; }

  /// Like kiln::collapse. In a general problem, axes of extent 1 then stand in for those that went.
  int collapse(const Views& views, int begin, int end) const {
    const int rank = kiln::collapse(views, begin, end);
    return is_general ? pad_axes(views, begin, rank, end - begin) : rank;
  }
};

}  // namespace kiln
