#include "runtime/kernels/contiguous_rows.hpp"

#include <utility>

#include "runtime/ir/steps/reduction.hpp"

namespace kiln {

bool lies_across_rows(const View& view, const std::vector<bool>& is_along_rows) {
  constexpr Int kSectorBytes = 32;
  // Shorter rows have so few lanes that a warp takes many of them side by side.
  constexpr Int kLongRow = 64;
  const Layout distinct = without_repeats(view, 0).layout;
  const Int elements = element_count(distinct.shape);
  // A copy of windows that overlap could take any amount of workspace.
  const Extent extent = extent_of(distinct);
  if (view.buffer == kPositions || view.lookup || elements == 0 || elements > extent.end - extent.begin) {
    return false;
  }
  const int axis = fastest_axis(without_repeats(view, 0));
  return elements / element_count(shape_per_row(distinct.shape, is_along_rows)) > kLongRow &&
         !is_along_rows[axis] && distinct.shape[axis] * size_of(view.dtype) >= kSectorBytes;
}

View scratch_of_rows(CandidateBuilder& candidate, DType dtype, const Dims& shape,
                     const std::vector<bool>& is_along_rows) {
  View view = candidate.scratch(dtype, shape);
  Int stride = 1;
  for (const bool wanted : {true, false}) {
    for (auto axis = shape.size(); axis-- > 0;) {
      if (is_along_rows[axis] == wanted) {
        view.layout.strides[axis] = std::exchange(stride, stride * shape[axis]);
      }
    }
  }
  return view;
}

Fold with_contiguous_rows(CandidateBuilder& candidate, Fold fold, const Dims& shape,
                          const std::vector<bool>& is_along_rows) {
  if (candidate.problem().is_general) return fold;
  std::vector<std::pair<View, View>> copies;
  const auto read = [&](const View& input) {
    const View whole = broadcast_to(input, shape);
    if (!lies_across_rows(whole, is_along_rows)) return load_node(input);
    const View source = without_repeats(whole, 0);
    auto known = std::ranges::find(copies, source, &std::pair<View, View>::first);
    if (known == copies.end()) {
      known = copies.emplace(known, source,
                             scratch_of_rows(candidate, source.dtype, source.layout.shape, is_along_rows));
      candidate.add_step({Pointwise(), {{load_node(source), known->second}}});
    }
    return load_node(broadcast_to(known->second, shape));
  };
  for (NodePtr& operand : fold.operands) operand = replace_loads(operand, read);
  if (!copies.empty()) candidate.explain("the rows are first made contiguous, and ");
  return fold;
}

}  // namespace kiln
