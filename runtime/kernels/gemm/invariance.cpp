#include "runtime/kernels/gemm/invariance.hpp"

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/functions.hpp"

namespace kiln {

// A sum that has underflowed to -0 becomes +0 if the kernel then adds the zeros that pad its last K block.
Stores stores_of_product(const Problem& problem) {
  static constexpr Function kPlusZero = {"add", 1, "add({x}, {T}{{}})", Kind::real, Kind::complex};
  if (!problem.program.is_batch_invariant) return problem.step.stores;
  return with_results(problem.step.stores, [](const Node& result) {
    return kind_of(result.type) < Kind::real ? nullptr
                                             : call_node(kPlusZero, result.type, {make_node(result)});
  });
}

bool may_swap_operands(const Program& program, const ProductShape& shape) {
  return !program.is_batch_invariant ||
         (kind_of(shape.dtype) != Kind::complex && shape.precision != Precision::split);
}

bool needs_wgmma(const Problem& problem, const ProductShape& shape) {
  return problem.program.is_batch_invariant && suits_hopper(problem.target, shape.unit) &&
         shape.unit != Unit::tensor_half && shape.unit != Unit::tensor_int8 && can_fill_stages(shape);
}

Candidates plan_on_wgmma_alone(const Problem& problem, const Product& product, const ProductShape& shape) {
  // These have no general kernel, so the best for the extents at hand stands in for one.
  if (problem.is_general) {
    Problem exact = problem;
    exact.is_general = false;
    return {plan_step(exact, product).front()};
  }
  Candidates candidates = plan_for_hopper(problem, shape, Offer::all);
  if (product.second_b) candidates.push_back(plan_pair_apart(problem, product));
  if (candidates.empty()) {
    fail(ErrorCode::limit,
         "'{}' cannot be batch invariant: TMA cannot read an operand that has an extent of 2^31 or more, "
         "or that overlaps itself too much to be copied",
         problem.step.text);
  }
  return ranked(std::move(candidates));
}

void check_scales(const Problem& problem, const Product& product) {
  for (BlockScales scales : product.scales) {
    if (fits_32_bits({&scales.values})) continue;
    fail(ErrorCode::limit, "'{}' cannot be batch invariant: its scales span about 2^31 elements or more",
         problem.step.text);
  }
}

}  // namespace kiln
