// A kernel's lanes lie along one axis: that of the rows if its order of additions is fixed, and else the
// fastest of its largest input. Where that would waste most of each sector of an input, a transposed copy is
// sooner.
#pragma once

#include "runtime/kernels/candidate_builder.hpp"

namespace kiln {

/// Whether a view of the rows' shape is worth such a copy.
bool lies_across_rows(const View& view, const std::vector<bool>& is_along_rows);

/// A tensor in the scratch buffer, in which each row is contiguous.
View scratch_of_rows(CandidateBuilder& candidate, DType dtype, const Dims& shape,
                     const std::vector<bool>& is_along_rows);

/// Adds launches that copy the fold's inputs that lie across its rows, and returns it reading the copies.
Fold with_contiguous_rows(CandidateBuilder& candidate, const Fold& fold, const Dims& shape,
                          const std::vector<bool>& is_along_rows);

/// The same for the large inputs that lie across the largest, if there are any.
std::optional<Fold> with_one_order(CandidateBuilder& candidate, const Fold& fold, const Dims& shape);

}  // namespace kiln
