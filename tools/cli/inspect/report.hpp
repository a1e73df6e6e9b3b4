// What `kiln inspect` finds out, as the JSON that docs/inspecting.md describes. The screen and the page
// both show this.
#pragma once

#include "runtime/compile/tuning.hpp"
#include "tools/cli/command.hpp"

namespace kiln::cli {

class Report {
 public:
  /// `card` is the GPU's model. Without one, a step shows what any card has tuned it to.
  Report(KernelCache& cache, std::string card);

  /// Each launch of the call. It compiles what the cache lacks. `count` is how many calls it stands for.
  void add(const Signature& signature, const Target& target, Int count = 1);

  /// The kernel, as a launch of the call that first needed it, if that call still does.
  void add(const KernelCache::Entry& entry);

  const Json& json() const { return json_; }

  /// By key.
  const std::map<std::string, KernelCache::Entry>& entries() const { return entries_; }

 private:
  bool add_as_launch(const KernelCache::Entry& entry, const Signature& call, const Target& target);
  void add_op(const Signature& signature, const Program& program, Int workspace_bytes, const Target& target);
  void add_step(const Program& program, const Step& step, const Candidate& candidate, const Target& target,
                const Options& options);
  void add_launch(const Launch& launch, const KernelCache::Entry& entry, const Target& target);
  Json& add_kernel(const KernelCache::Entry& entry);

  KernelCache& cache_;
  const std::string card_;
  const Tunings tunings_;
  const Winners winners_;
  Json json_ = {{"ops", Json::array()}, {"steps", Json::array()}, {"kernels", Json::array()}};
  std::map<std::string, KernelCache::Entry> entries_;
};

/// As plain text, a screen for each op.
void print_report(const Json& report);

}  // namespace kiln::cli
