// What the two reduction planners share.
#pragma once

#include "runtime/plan/axes.hpp"
#include "runtime/plan/launch_builder.hpp"

namespace kiln {

/// A reduction with its axes collapsed into (kept..., reduced...).
struct ReductionShape {
  std::string reducer;
  DType accumulator;
  Dims kept;
  Dims reduced;
  Formula source;  ///< Indexed by (kept, reduced).
  Formula finish;  ///< Indexed by (split, kept), like `output`.
  View output;
  bool is_32_bits;

  int kept_rank() const { return static_cast<int>(kept.size()); }
  int reduced_rank() const { return static_cast<int>(reduced.size()); }
};

/// How threads share the work of one launch.
struct ReductionTuning {
  bool by_columns;
  int threads;
  int width;
  int unroll;
  int lanes;   ///< Threads that share a result.
  Int teams;   ///< Groups of `lanes` threads, when the reduction is not split.
  Int length;  ///< Loads that feed one team.
};

/// The most batches that a thread adds up in a row, which bounds the growth of rounding errors.
constexpr Int kLongestChain = 64;

/// The widest chunk along `axis` that the source's loads and the accumulators allow.
int source_width(const Program& program, ReductionShape shape, int axis);

ReductionTuning tune_columns(const Program& program, const ReductionShape& shape, const Target& target);
ReductionTuning tune_rows(const Program& program, const ReductionShape& shape);
ReductionTuning general_rows(const ReductionShape& shape);

/// These add the fields that come before `blocks_per_split`, and leave the source indexed as their template
/// wants.
void describe_columns(LaunchBuilder& builder, ReductionShape& shape, const ReductionTuning& tuning);
void describe_rows(LaunchBuilder& builder, const ReductionShape& shape, const ReductionTuning& tuning);

}  // namespace kiln
