#include "runtime/plan/candidates.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

Program fused(Program program, const Target& target) {
  schedule(program, [&](const Step& step) { return can_hold_rows({program, step, target}); });
  return program;
}

using Chooser = std::function<std::optional<Candidate>(const Program&, const Step&)>;

// Nothing, if `choose` gives nothing for a step.
std::optional<Plan> plan_by(Program program, const Chooser& choose) {
  Plan plan = {std::move(program), {}};
  Int scratch_bytes = 0;
  for (const Step& step : plan.program.steps) {
    std::optional<Candidate> choice = choose(plan.program, step);
    if (!choice) return std::nullopt;
    scratch_bytes = std::max(scratch_bytes, choice->scratch_bytes);
    plan.steps.push_back(std::move(*choice));
  }
  plan.workspace_bytes = plan.program.workspace_bytes + scratch_bytes;
  return plan;
}

Candidate untuned(StepCandidates candidates, Int number) {
  Candidates listed =
      number < std::ssize(candidates.usual()) ? std::move(candidates).usual() : candidates.all();
  return std::move(listed[std::min(number, std::ssize(listed) - 1)]);
}

Target with_options(Target target, const Options& options) {
  target.is_portable = options.portable;
  return target;
}

}  // namespace

std::vector<const Kernel*> Plan::kernels() const {
  std::vector<const Kernel*> kernels;
  for (const Candidate& step : steps) {
    for (const Launch& launch : step.launches) kernels.push_back(&launch.kernel);
  }
  return kernels;
}

void settle_late_scratch(Candidate& candidate, Int bytes) {
  const Int start = round_up(candidate.scratch_bytes, kCacheLine);
  const auto settle = [&](Parameters::Blank& blank) {
    if (blank.source != kLateScratch) return;
    blank.source = kScratchBuffer;
    blank.offset += start;
  };
  for (Launch& launch : candidate.launches) {
    std::ranges::for_each(launch.parameters.blanks, settle);
    for (Parameters::TensorMap& map : launch.parameters.maps) settle(map.address);
  }
  candidate.scratch_bytes = start + bytes;
}

Program program_for(const Signature& signature, const Target& target) {
  return fused(lower(signature), with_options(target, signature.options));
}

Plan plan(const Signature& signature, const Target& target, const Winners& winners) {
  const Options& options = signature.options;
  const auto choose = [&](const Program& program, const Step& step) {
    StepCandidates candidates(program, step, target, options);
    if (winners && options.candidate == 0) {
      for (const std::string& name : winners(candidates.shape_class())) {
        if (auto winner = candidates.named(name)) return std::move(*winner);
      }
    }
    return untuned(std::move(candidates), options.candidate);
  };
  return plan_by(program_for(signature, target), choose).value();
}

Provision provision_for(const Signature& signature, Target target, const Winners& winners) {
  const Options& options = signature.options;
  target = with_options(target, options);
  Program program = lower(signature);
  Provision provision = {.needed_values = program.needed_values()};
  const auto take = [](Candidate candidate, std::vector<Kernel>& kernels) {
    for (Launch& launch : candidate.launches) kernels.push_back(std::move(launch.kernel));
  };
  const Program scheduled = fused(program, target);
  for (const Step& step : scheduled.steps) {
    StepCandidates candidates(scheduled, step, target, options);
    if (winners && options.candidate == 0) {
      const std::string shape_class = candidates.shape_class();
      for (const std::string& name : winners(shape_class)) {
        provision.tuned_classes.insert(shape_class);
        if (auto winner = candidates.named(name)) take(std::move(*winner), provision.planned);
      }
    }
    take(untuned(std::move(candidates), options.candidate), provision.planned);
  }
  schedule_apart(program);
  for (const Step& step : program.steps) {
    for (Candidate& general : general_candidates(program, step, target, options)) {
      take(std::move(general), provision.general);
    }
  }
  return provision;
}

std::optional<Plan> plan_fallback(const Signature& signature, Target target,
                                  const std::function<bool(const Kernel&)>& is_at_hand) {
  target = with_options(target, signature.options);
  Options options = signature.options;
  options.exact_shapes = false;
  const auto first_at_hand = [&](const Program& program, const Step& step) -> std::optional<Candidate> {
    const StepCandidates candidates(program, step, target, options);
    Candidates listed = candidates.usual();
    listed.push_back(candidates.general());
    for (Candidate& candidate : listed) {
      if (std::ranges::all_of(candidate.launches, is_at_hand, &Launch::kernel)) return std::move(candidate);
    }
    return std::nullopt;
  };
  Program program = lower(signature);
  if (auto plan = plan_by(fused(program, target), first_at_hand)) return plan;
  schedule_apart(program);
  return plan_by(std::move(program), first_at_hand);
}

}  // namespace kiln
