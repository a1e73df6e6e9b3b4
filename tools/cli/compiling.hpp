// Gets many kernels into a cache, in worker processes.
#pragma once

#include "runtime/compile/kernel_cache.hpp"
#include "runtime/workload/needs.hpp"

namespace kiln::cli {

class Compiling {
 public:
  enum class State : std::uint8_t { missing, cached, compiled, failed };

  struct Job {
    const Need& need;
    std::string key;
    State state = State::missing;
    std::string problem = {};
  };

  /// All are missing at first.
  Compiling(const std::vector<Need>& needs, KernelCache& cache);

  void look_in(const cache::Bundle& bundle);

  /// For a prewarm, what an older compiler built stays missing.
  void look_in_cache(cache::Purpose purpose);
  void compile_missing(int processes);

  /// Fails those that are not in the cache's own folder, where another process will find them.
  void check_stored();

  const std::vector<Job>& jobs() const { return jobs_; }
  Int count(State state) const { return std::ranges::count(jobs_, state, &Job::state); }

 private:
  KernelCache& cache_;
  std::vector<Job> jobs_;
};

}  // namespace kiln::cli
