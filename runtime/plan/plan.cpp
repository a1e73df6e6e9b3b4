#include "runtime/plan/planners.hpp"

namespace kiln {

Candidates plan_step(const Program& program, const Step& step, const Target& target) {
  const Problem problem = {program, step, target};
  if (const auto* reduction = std::get_if<Reduction>(&step.anchor)) {
    return plan_reduction(problem, *reduction);
  }
  if (const auto* product = std::get_if<Product>(&step.anchor)) return plan_product(problem, *product);
  if (const auto* pack = std::get_if<Pack>(&step.anchor)) return plan_pack_segments(problem, *pack);
  return plan_elementwise(problem);
}

Plan plan(const Signature& signature, const Target& target) {
  Plan plan = {lower(signature), {}};
  Int scratch_bytes = 0;
  for (const Step& step : plan.program.steps) {
    Candidates candidates = plan_step(plan.program, step, target);
    const Int choice = std::min<Int>(signature.options.candidate, std::ssize(candidates) - 1);
    plan.steps.push_back(std::move(candidates[choice]));
    scratch_bytes = std::max(scratch_bytes, plan.steps.back().scratch_bytes);
  }
  plan.workspace_bytes = plan.program.workspace_bytes + scratch_bytes;
  return plan;
}

}  // namespace kiln
