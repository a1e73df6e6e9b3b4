#pragma once

#include "tools/cli/command.hpp"
#include "tools/cli/tune/task.hpp"
#include "tools/support/temporary_folder.hpp"
#include "tools/support/timer.hpp"

namespace kiln::cli {

/// Decides tasks on the workshop's GPU, and stores their winners in its cache.
class Tuner {
 public:
  Tuner(const Settings& settings, const Workshop& workshop);

  /// A kernel that fails here is compiled again by its task, which then reports it.
  void compile_for(const std::vector<TuningTask>& tasks, int processes);

  /// Gives an element of the report's "results". It throws if a candidate's results differ. The task must
  /// outlive the tuner.
  Json decide(const TuningTask& task);

  /// Success means that the next process finds it all.
  void check_stored(std::vector<Error>& problems);

 private:
  KernelCache& scratch_cache();
  void store(const TuningTask& task, const PlannedTask& planned, std::size_t winner,
             const std::vector<double>& times);
  void keep(const TuningTask& task, const cache::Entry& entry);

  KernelCache& cache_;
  std::vector<std::pair<const TuningTask*, cache::Id>> kept_;
  const Target target_;
  const TemporaryFolder scratch_;
  Runtime runtime_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::cli
