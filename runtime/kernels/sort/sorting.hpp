// What the planners of this family share.
#pragma once

#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

/// A sort's formulas, indexed by the axes of its rows and then by the sorted one.
struct Sorting {
  Sorting(const Problem& problem, const Sort& sort);

  NodePtr key;  ///< It ascends. Its views, and those of the formulas, are arranged alike.
  Formula keys;
  Formula values;
  Formula epilogue;
  DType dtype;
  Dims rows;
  Int length, count;
  Int flip;
  bool is_32_bits;

  int entry_bytes() const { return 2 * size_of(key->type); }

  /// Adds the field `rows`, and the constants that go with it.
  void add_rows(LaunchBuilder& builder) const;

  /// Adds a `SortedRows`.
  void add_results(LaunchBuilder& builder, const std::string& field) const;
};

Candidate plan_radix_sort(const Problem& problem, const Sorting& sorting, int bits);
Candidate plan_global_histogram(const Problem& problem, const Histogram& histogram);

/// Adds the launch that counts the bins in each stretch of each row of `bin`, which has `shape`. Returns the
/// counts, as u32[rows, stretches, bins].
View add_histogram(CandidateBuilder& candidate, const NodePtr& bin, const Dims& shape, Int bins,
                   Int stretch_length);

}  // namespace kiln
