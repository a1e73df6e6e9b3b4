// From a signature to a plan whose kernels are at hand: the best plan, or else a fallback.
#pragma once

#include "runtime/compile/tuning.hpp"
#include "runtime/workload/recorder.hpp"

namespace kiln {

struct Resolved {
  Plan plan;
  std::vector<KernelCache::Entry> entries = {};  ///< For each of the plan's launches.
  bool is_fallback = false;
};

/// Any number of threads may share one.
class Resolver {
 public:
  Resolver(const Settings& settings, KernelCache& cache);

  enum class Role : std::uint8_t {
    call,      ///< It is recorded, even if it then fails for want of a kernel.
    one_size,  ///< Its ranges are recorded as a whole.
  };

  Resolved resolve(Signature signature, const Target& target, const std::string& card,
                   Role role = Role::call);

  /// As one sweep.
  void record(Signature signature, const SizeRanges& ranges);

  /// Whether KILN_NO_DEPENDENT_LAUNCH overrides the option of every call.
  bool forbids_dependent_launch() const { return forbids_dependent_launch_; }

 private:
  void fetch(Resolved& resolved, const Signature& call, int arch, const KernelCache::Explain& explain);
  void warn_of_stale_tunings(const std::string& program);
  bool is_first_fallback(const Signature& call, const std::string& miss);

  KernelCache& cache_;
  const bool may_fall_back_;
  const bool adds_line_info_;
  const bool forbids_dependent_launch_;
  CachedWinners winners_;
  std::optional<Recorder> recorder_;

  std::mutex mutex_;
  std::unordered_set<std::size_t> fallbacks_;
  std::optional<Tunings> tunings_;            // Those of the cache, once a call has had to compile.
  std::unordered_set<std::size_t> searched_;  // The programs that have been looked for among them.
};

}  // namespace kiln
