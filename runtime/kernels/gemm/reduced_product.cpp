// A reduction of a product: in the product's epilogue, or else after it.
#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

// The product leaves a state for each strip of each row, and the reduction merges those.
std::optional<Candidate> in_strips(const Problem& problem, const ReducedProduct& reduced) {
  const Fold& fold = reduced.reduction.fold;
  const DType carrier = fold.state_bytes <= 4 ? i32 : fold.state_bytes <= 8 ? i64 : c128;
  Reduction merging = reduced.reduction;
  merging.shape.back() = ceil_div(merging.shape.back(), kStripWidth);
  Dims by_strips = merging.shape;
  std::swap(by_strips.back(), by_strips.end()[-2]);
  CandidateBuilder candidate(problem);
  // Neighbouring lanes hold neighbouring rows.
  const View states = transposed(candidate.scratch(carrier, by_strips));
  Formula terms = Formula::of_results(fold, reduced.reduction.shape);
  terms.outputs.push_back(states);
  const ProductShape shape = collapsed_shape(problem, reduced.product, std::move(terms), &fold);
  const Candidates products = plan_piece(candidate.rest(), shape);
  if (products.empty()) return std::nullopt;

  Problem rest = problem;
  rest.earlier = products.data();
  CandidateBuilder whole(rest);
  merging.fold = {"Merged",
                  fold.type(),
                  fold.state_bytes,
                  {load_node(states)},
                  formatted("bits_as<{}::State>({{}})", fold.type()),
                  reduced.reduction.names()};
  add_reduction(whole, merging);
  return whole.finish(", and whose epilogue reduces their rows",
                      streaming_microseconds(static_cast<double>(distinct_bytes(states)), problem.target));
}

Candidate apart(const Problem& problem, const ReducedProduct& reduced) {
  CandidateBuilder candidate(problem);
  const View results = candidate.scratch(compute_dtype(reduced.product.dtype), reduced.reduction.shape);
  const std::string reason = add_product(candidate, reduced.product, results);
  Reduction reduction = reduced.reduction;
  for (NodePtr& operand : reduction.fold.operands) {
    operand = replace_leaves(operand, [&](const Node& leaf) {
      return leaf.form == Node::Form::result ? load_node(results) : nullptr;
    });
  }
  add_reduction(candidate, reduction);
  return candidate.finish(
      "the product is stored and then reduced, and " + reason,
      streaming_microseconds(static_cast<double>(distinct_bytes(results)), problem.target));
}

}  // namespace

Knobs knobs_of(const ReducedProduct& /*reduced*/) { return {}; }

Candidates plan_step(const Problem& problem, const ReducedProduct& reduced) {
  Candidates candidates;
  if (auto fused = problem.is_general ? std::nullopt : in_strips(problem, reduced)) {
    candidates.push_back(std::move(*fused));
  }
  candidates.push_back(apart(problem, reduced));
  return ranked(std::move(candidates));
}

}  // namespace kiln
