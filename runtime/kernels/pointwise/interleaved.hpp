// A short axis, such as the 3 of a vector or the 2 of a pair, leaves no run of neighbours to load at once. A
// thread that takes all of that axis has such runs again, and does once whatever work the axis shares.
#pragma once

#include "runtime/kernels/launch_builder.hpp"

namespace kiln {

/// With more, a warp's accesses spread over many cache lines.
constexpr int kFewStrands = 4;

struct Interleaving {
  Formula formula;  ///< Its axes are collapsed in the order of its outputs.
  int width;
  int unroll;

  /// A warp's accesses to strands lie a chunk apart. L1 gathers a few such loads, but each store goes on to
  /// L2.
  bool beats_tiles() const {
    const auto first_output = formula.strand_counts.begin() + std::ssize(formula.inputs);
    return std::ranges::max(formula.strand_counts) <= kFewStrands &&
           *std::max_element(first_output, formula.strand_counts.end()) == 1;
  }
};

/// Nothing, unless it makes all large accesses wide, which in `plain` they are not.
std::optional<Interleaving> interleaving_of(const Problem& problem, const Formula& plain);

/// Adds one of the formula's own views, and returns its type.
std::string add_interleaved(LaunchBuilder& builder, const std::string& field,
                            const Interleaving& interleaving, const View& view);

}  // namespace kiln
