// The steps that `kiln tune` has to time: one for each class of shapes in a workload.
#pragma once

#include "runtime/workload/needs.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln::cli {

struct TuningTask {
  std::string shape_class;
  Signature signature;
  std::size_t step;
  Fill fill;
  std::string place;
};

/// In the workload's order. The last of a class stands for it, which in a rising sweep is the largest. An op
/// that cannot be planned adds to `problems`.
std::vector<TuningTask> tasks_in(const Workload& workload, const Target& target,
                                 std::vector<Error>& problems);

/// A task, planned. It refers to the task's signature.
struct PlannedTask {
  Plan plan;
  Candidates candidates;

  PlannedTask(const TuningTask& task, const Target& target);
};

/// The distinct kernels that the tasks run.
Needs needs_of(const std::vector<TuningTask>& tasks, const Target& target);

}  // namespace kiln::cli
