#include "runtime/plan/plan.hpp"

#include "runtime/fusion/schedule.hpp"
#include "runtime/kernels/planners.hpp"
#include "runtime/lowering/lower.hpp"

namespace kiln {
namespace {

Program fused(Program program, const Target& target, const Options& options) {
  const Target allowed = options.portable ? target.portable() : target;
  schedule(program, [&](const Step& step) { return can_hold_rows({program, step, allowed}); });
  return program;
}

Plan plan_of(Program program, std::vector<Candidate> choices) {
  Int scratch_bytes = 0;
  for (const Candidate& choice : choices) scratch_bytes = std::max(scratch_bytes, choice.scratch_bytes);
  const Int workspace_bytes = program.workspace_bytes + scratch_bytes;
  return {std::move(program), std::move(choices), workspace_bytes};
}

// Null if the step's class has no tuning.
const Winners::value_type* winners_of(const StepCandidates& step, const Winners& winners) {
  if (winners.empty() || !step.is_tunable()) return nullptr;
  const auto found = winners.find(step.shape_class());
  return found == winners.end() ? nullptr : &*found;
}

Candidate chosen(StepCandidates step, const Winners& winners) {
  if (const auto* tuned = winners_of(step, winners)) {
    for (const std::string& name : tuned->second) {
      if (auto winner = step.named(name)) return std::move(*winner);
    }
  }
  return std::move(step).untuned();
}

}  // namespace

std::vector<const Kernel*> Plan::kernels() const {
  std::vector<const Kernel*> kernels;
  for (const Candidate& step : steps) {
    for (const Launch& launch : step.launches) kernels.push_back(&launch.kernel);
  }
  return kernels;
}

Program program_for(const Signature& signature, const Target& target) {
  return fused(lower(signature), target, signature.options);
}

Program general_program(const Signature& signature, Program lowered) {
  Program program = lowered.depends_on_size ? lower_for_any_size(signature) : std::move(lowered);
  schedule_apart(program);
  return program;
}

Planning::Planning(const Signature& signature, const Target& target)
    : program_(program_for(signature, target)) {
  steps_.reserve(program_.steps.size());
  for (const Step& step : program_.steps) steps_.emplace_back(program_, step, target, signature.options);
}

std::vector<std::string> Planning::classes() const {
  std::vector<std::string> classes;
  for (const StepCandidates& step : steps_) {
    if (step.is_tunable()) classes.push_back(step.shape_class());
  }
  return classes;
}

bool Planning::has(const std::string& shape_class, const std::string& name) const {
  return std::ranges::any_of(steps_, [&](const StepCandidates& step) {
    return step.is_tunable() && step.shape_class() == shape_class && step.named(name);
  });
}

Plan Planning::finish(const Winners& winners) && {
  std::vector<Candidate> choices;
  choices.reserve(steps_.size());
  for (StepCandidates& step : steps_) choices.push_back(chosen(std::move(step), winners));
  return plan_of(std::move(program_), std::move(choices));
}

Plan plan(const Signature& signature, const Target& target, const Winners& winners) {
  return Planning(signature, target).finish(winners);
}

RequiredKernels required_kernels(const Signature& signature, const Target& target, const Winners& winners) {
  const Options& options = signature.options;
  Program program = lower(signature);
  RequiredKernels required = {.needed_values = program.needed_values()};
  const auto take = [](Candidate candidate, std::vector<Kernel>& kernels) {
    for (Launch& launch : candidate.launches) kernels.push_back(std::move(launch.kernel));
  };
  const Program scheduled = fused(program, target, options);
  for (const Step& step : scheduled.steps) {
    StepCandidates candidates(scheduled, step, target, options);
    if (const auto* tuned = winners_of(candidates, winners)) {
      required.tuned_classes.insert(tuned->first);
      for (const std::string& name : tuned->second) {
        if (auto winner = candidates.named(name)) take(std::move(*winner), required.planned);
      }
    }
    take(std::move(candidates).untuned(), required.planned);
  }
  program = general_program(signature, std::move(program));
  for (const Step& step : program.steps) {
    for (Candidate& general : general_candidates(program, step, target, options)) {
      take(std::move(general), required.general);
    }
  }
  return required;
}

std::optional<Plan> plan_fallback(const Signature& signature, const Target& target,
                                  const std::function<bool(const Kernel&)>& is_at_hand) {
  Options options = signature.options;
  options.exact_shapes = false;
  const auto is_runnable = [&](const Candidate& candidate) {
    return std::ranges::all_of(candidate.launches, is_at_hand, &Launch::kernel);
  };
  const auto plan_at_hand = [&](Program program) -> std::optional<Plan> {
    std::vector<Candidate> choices;
    for (const Step& step : program.steps) {
      const StepCandidates candidates(program, step, target, options);
      Candidates listed = candidates.usual();
      listed.push_back(candidates.general());
      const auto first = std::ranges::find_if(listed, is_runnable);
      if (first == listed.end()) return std::nullopt;
      choices.push_back(std::move(*first));
    }
    return plan_of(std::move(program), std::move(choices));
  };
  Program program = lower(signature);
  if (auto plan = plan_at_hand(fused(program, target, options))) return plan;
  return plan_at_hand(general_program(signature, std::move(program)));
}

}  // namespace kiln
