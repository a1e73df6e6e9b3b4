#include "tools/cli/tune/task.hpp"

#include "base/fail.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/canonical.hpp"

namespace kiln::cli {

std::vector<TuningTask> tasks_in(const Workload& workload, const Target& target,
                                 std::vector<Error>& problems) {
  check_size(workload);
  std::vector<TuningTask> tasks;
  std::map<std::string, std::size_t> numbers;
  const auto add = [&](Signature signature, Fill fill, const std::string& place) {
    // A tuning serves both, and calls without it must find their kernels.
    signature.options.line_info = false;
    check_arguments_are_used(signature);
    const Program program = program_for(signature, target);
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      const StepCandidates step(program, program.steps[i], target, signature.options);
      if (!step.is_tunable()) continue;
      const std::string shape_class = step.shape_class();
      const std::size_t number = numbers.try_emplace(shape_class, tasks.size()).first->second;
      tasks.resize(numbers.size());
      tasks[number] = {shape_class, signature, i, fill,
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
  return tasks;
}

PlannedTask::PlannedTask(const TuningTask& task, const Target& target)
    : plan(kiln::plan(task.signature, target)),
      candidates(
          StepCandidates(plan.program, plan.program.steps[task.step], target, task.signature.options).all()) {
}

Needs needs_of(const std::vector<TuningTask>& tasks, const Target& target) {
  Needs needs;
  std::set<std::string> sources;
  for (const TuningTask& task : tasks) {
    PlannedTask planned(task, target);
    planned.candidates.insert(planned.candidates.end(), planned.plan.steps.begin(), planned.plan.steps.end());
    const Signature call = canonical_signature(task.signature, planned.plan.program.needed_values());
    for (const Candidate& candidate : planned.candidates) {
      for (const Launch& launch : candidate.launches) {
        const auto [source, is_new] = sources.insert(render(launch.kernel));
        if (is_new) {
          needs.kernels.push_back({launch.kernel.name, *source, target.arch, false, call, task.place});
        }
      }
    }
  }
  return needs;
}

}  // namespace kiln::cli
