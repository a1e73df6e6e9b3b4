#include "runtime/kernels/transposed_inputs.hpp"

#include <numeric>
#include <utility>

#include "runtime/ir/steps/reduction.hpp"
#include "runtime/kernels/axes.hpp"

namespace kiln {
namespace {

constexpr Int kSectorBytes = 32;

// 0 if it cannot be copied. A copy of windows that overlap could take any amount of workspace.
Int elements_of_copy(const View& view) {
  const Layout distinct = without_repeats(view, 0).layout;
  const Int elements = element_count(distinct.shape);
  const Extent extent = extent_of(distinct);
  return view.buffer == kPositions || view.lookup || elements > extent.end - extent.begin ? 0 : elements;
}

// `order` lists the axes from the slowest to the fastest.
View scratch_in_order(CandidateBuilder& candidate, DType dtype, const Dims& shape, const Dims& order) {
  View view = candidate.scratch(dtype, shape);
  Int stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.layout.strides[*axis] = std::exchange(stride, stride * shape[*axis]);
  }
  return view;
}

Dims rows_last(const std::vector<bool>& is_along_rows) {
  Dims order(is_along_rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](Int axis) { return !is_along_rows[axis]; });
  return order;
}

// Null if no input `wants_copy`, which sees each with the whole `shape`.
std::optional<Fold> with_copies(CandidateBuilder& candidate, Fold fold, const Dims& shape, const Dims& order,
                                const std::function<bool(const View&)>& wants_copy) {
  std::vector<std::pair<View, View>> copies;
  const auto read = [&](const View& input) {
    const View whole = broadcast_to(input, shape);
    if (!wants_copy(whole)) return load_node(input);
    const View source = without_repeats(whole, 0);
    auto known = std::ranges::find(copies, source, &std::pair<View, View>::first);
    if (known == copies.end()) {
      known = copies.emplace(known, source,
                             scratch_in_order(candidate, source.dtype, source.layout.shape, order));
      candidate.add_step({Pointwise(), {{load_node(source), known->second}}});
    }
    return load_node(broadcast_to(known->second, shape));
  };
  for (NodePtr& operand : fold.operands) operand = replace_loads(operand, read);
  if (copies.empty()) return std::nullopt;
  candidate.explain("an input is first transposed, and ");
  return fold;
}

}  // namespace

bool lies_across_rows(const View& view, const std::vector<bool>& is_along_rows) {
  // Shorter rows have so few lanes that a warp takes many of them side by side.
  constexpr Int kLongRow = 64;
  const Int elements = elements_of_copy(view);
  if (elements == 0) return false;
  const View distinct = without_repeats(view, 0);
  const Dims& shape = distinct.layout.shape;
  const int axis = fastest_axis(distinct);
  return elements / element_count(shape_per_row(shape, is_along_rows)) > kLongRow && !is_along_rows[axis] &&
         shape[axis] * size_of(view.dtype) >= kSectorBytes;
}

View scratch_of_rows(CandidateBuilder& candidate, DType dtype, const Dims& shape,
                     const std::vector<bool>& is_along_rows) {
  return scratch_in_order(candidate, dtype, shape, rows_last(is_along_rows));
}

Fold with_contiguous_rows(CandidateBuilder& candidate, const Fold& fold, const Dims& shape,
                          const std::vector<bool>& is_along_rows) {
  if (candidate.problem().is_general) return fold;
  const auto lies_across = [&](const View& view) { return lies_across_rows(view, is_along_rows); };
  return with_copies(candidate, fold, shape, rows_last(is_along_rows), lies_across).value_or(fold);
}

std::optional<Fold> with_one_order(CandidateBuilder& candidate, const Fold& fold, const Dims& shape) {
  constexpr Int kFewestTerms = 1 << 20;  // Fewer would not repay the launch.
  const Int terms = element_count(shape);
  if (candidate.problem().is_general || terms < kFewestTerms) return std::nullopt;
  const std::vector<View> inputs = views_of(fold.operands);
  if (inputs.size() < 2) return std::nullopt;
  const View leader = broadcast_to(std::ranges::max(inputs, {}, distinct_bytes), shape);
  const int axis = fastest_axis(without_repeats(leader, 0));
  if (elements_of_copy(leader) != terms || shape[axis] < kWarpSize) return std::nullopt;
  return with_copies(candidate, fold, shape, memory_order(leader.layout), [&](const View& view) {
    return elements_of_copy(view) == terms && fastest_axis(view) != axis &&
           std::abs(view.layout.strides[axis]) * size_of(view.dtype) >= kSectorBytes;
  });
}

}  // namespace kiln
