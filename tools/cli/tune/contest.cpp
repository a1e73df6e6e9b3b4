#include "tools/cli/tune/contest.hpp"

#include "runtime/core/fail.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/essence.hpp"

namespace kiln::cli {

std::vector<Contest> contests_in(const Workload& workload, const Target& target,
                                 std::vector<Error>& problems) {
  check_size(workload);
  std::vector<Contest> contests;
  std::map<std::string, std::size_t> numbers;
  const auto add = [&](Signature signature, Fill fill, const std::string& place) {
    // A tuning serves both, and calls without it must find their kernels.
    signature.options.line_info = false;
    check_arguments_are_used(signature);
    // It names its candidate, and no tuning would apply.
    if (signature.options.candidate != 0) return;
    const Program program = program_for(signature, target);
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      const Step& step = program.steps[i];
      if (std::holds_alternative<UserLaunch>(step.anchor) || element_count(step.shape()) == 0) continue;
      const std::string shape_class = StepCandidates(program, step, target, signature.options).shape_class();
      const std::size_t number = numbers.try_emplace(shape_class, contests.size()).first->second;
      contests.resize(numbers.size());
      contests[number] = {shape_class, signature, i, fill,
                          program.steps.size() > 1 ? formatted("{}, step {}", place, i + 1) : place};
    }
  };
  for (const Op& op : workload) {
    std::optional<Error> first_problem;
    const auto attempt = [&](const std::string& place, const std::function<void()>& work) {
      try {
        within([&] { return place; }, std::cref(work));
      } catch (const Error& error) {
        if (!first_problem) first_problem = error;
      }
    };
    attempt(op.place, [&] {
      const Sweep sweep(op);
      for (Int i = 0; i < sweep.size(); ++i) {
        attempt(sweep.place_of(op, i), [&] { add(sweep[i], sweep.fill(), sweep.place_of(op, i)); });
      }
    });
    if (first_problem) problems.push_back(*first_problem);
  }
  return contests;
}

Field::Field(const Contest& contest, const Target& target)
    : plan(kiln::plan(contest.signature, target)),
      candidates(
          StepCandidates(plan.program, plan.program.steps[contest.step], target, contest.signature.options)
              .all()) {}

Needs needs_of(const std::vector<Contest>& contests, const Target& target) {
  Needs needs;
  std::set<std::string> sources;
  for (const Contest& contest : contests) {
    Field field(contest, target);
    field.candidates.insert(field.candidates.end(), field.plan.steps.begin(), field.plan.steps.end());
    const Signature call = essence_of(contest.signature, field.plan.program.needed_values());
    for (const Candidate& candidate : field.candidates) {
      for (const Launch& launch : candidate.launches) {
        const auto [source, is_new] = sources.insert(render(launch.kernel));
        if (is_new) {
          needs.kernels.push_back({launch.kernel.name, *source, target.arch, false, call, contest.place});
        }
      }
    }
  }
  return needs;
}

}  // namespace kiln::cli
