// Finds the M, N and K of a reduction whose two inputs broadcast against each other.
#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {
namespace {

// Its state is one term, of the type that the inputs are widened to.
bool suits_accumulators(const Fold& fold, const std::vector<View>& inputs) {
  constexpr std::size_t kMostNodes = 16;
  const DType type = fold.operands.front()->type;
  const auto is_plain = [&](const View& view) {
    return !view.lookup && view.buffer != kPositions && view.dtype == inputs[0].dtype &&
           compute_dtype(view.dtype) == type;
  };
  return fold.is_plain() && inputs.size() == 2 && std::ranges::all_of(inputs, is_plain) &&
         kind_of(type) <= Kind::real && size_of(type) >= 4 && nodes_of(fold.operands).size() <= kMostNodes;
}

// The longest of the first `count` axes along which only `own` moves, or -1.
int own_axis(const View& own, const View& other, int count) {
  int best = -1;
  for (int axis = 0; axis < count; ++axis) {
    const bool is_own = own.layout.strides[axis] != 0 && other.layout.strides[axis] == 0;
    if (is_own && (best < 0 || own.layout.shape[axis] > own.layout.shape[best])) best = axis;
  }
  return best;
}

// A thread adds up all of K by itself, so the tiles must fill the card, and a longer sum would lose bits.
bool is_worthwhile(const ProductShape& shape, const Fold& fold, const Target& target) {
  constexpr Int kLeastSide = 24;
  constexpr Int kLongestSum = 16384;
  constexpr Int kLongestWhenFew = 128;
  return std::min(shape.m, shape.n) >= kLeastSide && shape.k > 0 &&
         (fold.reducer != "Sum" || shape.k <= kLongestSum) &&
         (shape.k <= kLongestWhenFew || 8 * shape.tiles(64, 64) >= target.nominal_sms);
}

}  // namespace

Candidates plan_as_product(const Problem& problem, const Reduction& reduction) {
  const Fold& fold = reduction.fold;
  const std::vector<View> inputs = views_of(fold.operands);
  if (!suits_accumulators(fold, inputs)) return {};
  View a = broadcast_to(inputs[0], reduction.shape);
  View b = broadcast_to(inputs[1], reduction.shape);
  Dims order;
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < a.layout.rank(); ++axis) {
      if (reduction.reduced[axis] == is_reduced) order.push_back(axis);
    }
  }
  const auto all_kept = static_cast<int>(std::ranges::count(reduction.reduced, false));
  reorder({&a, &b}, order);
  if (all_kept < 2 || collapse({&a, &b}, all_kept, a.layout.rank()) != 1) return {};

  Formula epilogue = Formula::of_epilogue(problem.step.stores, problem.input_order());
  const Views written = views_in({&epilogue});
  const Views views = views_in({&epilogue}, {&a, &b});
  const int kept = collapse(views, 0, all_kept);
  int m_axis = own_axis(a, b, kept);
  int n_axis = own_axis(b, a, kept);
  if (m_axis < 0 || n_axis < 0) return {};
  // The kernel writes along N.
  const bool is_swapped = fastest_axis(epilogue.outputs.front()) == m_axis;
  if (is_swapped) {
    std::swap(a, b);
    std::swap(m_axis, n_axis);
  }
  order.clear();
  for (int axis = 0; axis < kept; ++axis) {
    if (axis != m_axis && axis != n_axis) order.push_back(axis);
  }
  order.insert(order.end(), {m_axis, n_axis});
  reorder(written, order);
  order.push_back(kept);
  reorder({&a, &b}, order);
  if (kept == 2) add_axis(views, 0, 1);

  const Dims extents = a.layout.shape;
  const auto batch_rank = static_cast<int>(extents.size()) - 3;
  remove_axes({&a}, batch_rank + 1, batch_rank + 2);
  remove_axes({&b}, batch_rank, batch_rank + 1);
  const ProductShape shape = {{extents.begin(), extents.begin() + batch_rank},
                              extents[batch_rank],
                              extents[batch_rank + 1],
                              extents.back(),
                              a,
                              b,
                              std::move(epilogue),
                              a.dtype,
                              Precision::exact};
  if (!is_worthwhile(shape, fold, problem.target)) return {};
  return {plan_gemm_fold(problem, shape, fold,
                         Formula::of_pair(fold.operands.front(), inputs[is_swapped ? 1 : 0]))};
}

}  // namespace kiln
