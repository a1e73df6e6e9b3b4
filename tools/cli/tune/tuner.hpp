#pragma once

#include "tools/cli/command.hpp"
#include "tools/cli/tune/contest.hpp"
#include "tools/support/temporary_folder.hpp"
#include "tools/support/timer.hpp"

namespace kiln::cli {

/// Decides contests on the workshop's GPU, and stores their winners in its cache.
class Tuner {
 public:
  Tuner(const Settings& settings, const Workshop& workshop);

  /// A kernel that fails here is compiled again by its contest, which then reports it.
  void compile_for(const std::vector<Contest>& contests, int processes);

  /// Gives an element of the report's "results". It throws if a candidate's results differ. The contest must
  /// outlive the tuner.
  Json decide(const Contest& contest);

  /// Success means that the next process finds it all.
  void check_stored(std::vector<Error>& problems);

 private:
  KernelCache& scratch_cache();
  void store(const Contest& contest, const Field& field, std::size_t winner,
             const std::vector<double>& times);
  void keep(const Contest& contest, const cache::Entry& entry);

  KernelCache& cache_;
  std::vector<std::pair<const Contest*, cache::Id>> kept_;
  const Target target_;
  const TemporaryFolder scratch_;
  Runtime runtime_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::cli
