#include "runtime/plan/axes.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

void apply_options(Candidate& candidate, const Options& options) {
  for (Launch& launch : candidate.launches) {
    Kernel& kernel = launch.kernel;
    kernel.has_fast_math = options.fast_math;
    if (!options.exact_shapes) continue;
    const Parameters& parameters = launch.parameters;
    for (int word = 0; word < std::ssize(parameters.words); ++word) {
      kernel.exact_words[word] = parameters.words[word];
    }
    for (const Parameters::Blank& blank : parameters.blanks) kernel.exact_words.erase(blank.word);
  }
}

Candidate check_lengths(const Problem& problem, const Segments& segments) {
  Candidate check = {"there is nothing to write, but the lengths are checked", {}};
  write_offsets_first(problem, segments, false, check);
  return check;
}

Candidates ask_planner(const Problem& problem) {
  const Anchor& anchor = problem.step.anchor;
  if (const Segments* segments = segments_of(anchor);
      segments != nullptr && element_count(problem.step.shape()) == 0) {
    return {check_lengths(problem, *segments)};
  }
  if (const auto* reduction = std::get_if<Reduction>(&anchor)) return plan_reduction(problem, *reduction);
  if (const auto* rows = std::get_if<RowProgram>(&anchor)) return plan_row_program(problem, *rows);
  if (const auto* product = std::get_if<Product>(&anchor)) return plan_product(problem, *product);
  if (const auto* pack = std::get_if<Pack>(&anchor)) return plan_pack_segments(problem, *pack);
  if (const auto* unpack = std::get_if<Unpack>(&anchor)) return plan_unpack_segments(problem, *unpack);
  if (const auto* reduction = std::get_if<SegmentReduction>(&anchor)) {
    return plan_reduce_segments(problem, *reduction);
  }
  if (const auto* launch = std::get_if<UserLaunch>(&anchor)) return plan_user_kernel(problem, *launch);
  return plan_elementwise(problem);
}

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

Plan plan_as_asked(Program scheduled, const Target& target, const Options& options) {
  const auto choose = [&](const Program& program, const Step& step) {
    Candidates tuned = ask_planner({program, step, target});
    Candidate choice = options.candidate < std::ssize(tuned)
                           ? std::move(tuned[options.candidate])
                           : std::move(ask_planner({program, step, target, true}).front());
    apply_options(choice, options);
    return choice;
  };
  return plan_by(std::move(scheduled), choose).value();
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
  return fused(lower(signature), target);
}

Candidates plan_step(const Program& program, const Step& step, const Target& target) {
  Candidates candidates = ask_planner({program, step, target});
  candidates.push_back(std::move(ask_planner({program, step, target, true}).front()));
  return candidates;
}

Plan plan(const Signature& signature, Target target) {
  target.is_portable = signature.options.portable;
  return plan_as_asked(program_for(signature, target), target, signature.options);
}

Provision provision_for(const Signature& signature, Target target) {
  target.is_portable = signature.options.portable;
  Program program = lower(signature);
  Provision provision = {.frozen = program.frozen};
  const auto take = [](Candidates candidates, std::vector<Kernel>& kernels) {
    for (Candidate& candidate : candidates) {
      for (Launch& launch : candidate.launches) kernels.push_back(std::move(launch.kernel));
    }
  };
  take(plan_as_asked(fused(program, target), target, signature.options).steps, provision.planned);
  schedule_apart(program);
  for (const Step& step : program.steps) {
    const Problem problem = {program, step, target, true};
    take(ask_planner(problem), provision.general);
    // For a call that has no rows.
    if (const Segments* segments = segments_of(step.anchor)) {
      take({check_lengths(problem, *segments)}, provision.general);
    }
  }
  for (Kernel& kernel : provision.general) kernel.has_fast_math = signature.options.fast_math;
  return provision;
}

std::optional<Plan> plan_fallback(const Signature& signature, Target target,
                                  const std::function<bool(const Kernel&)>& is_at_hand) {
  target.is_portable = signature.options.portable;
  const auto first_at_hand = [&](const Program& program, const Step& step) -> std::optional<Candidate> {
    for (Candidate& candidate : plan_step(program, step, target)) {
      apply_options(candidate, {.fast_math = signature.options.fast_math});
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
