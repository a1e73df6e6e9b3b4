#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/compile/staleness.hpp"
#include "tools/cli/bundles.hpp"
#include "tools/cli/compiling.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/workers.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

using Job = Compiling::Job;
using State = Compiling::State;

// Returns how many there are.
Int list_problems(const Needs& needs, const std::vector<Job>& jobs, const Request& request) {
  constexpr Int kMostShown = 20;
  Int count = 0;
  for (const Error& problem : needs.problems) report_error(problem.what());
  for (const Job& job : jobs) {
    if (job.state != State::failed && (job.state != State::missing || is_interrupted())) continue;
    if (++count > kMostShown && !request.check) continue;
    const std::string line = formatted("{} {}", name_with_place(job.need),
                                       job.state == State::failed ? job.problem : "is missing");
    // For --check, a missing kernel is the answer and not an error.
    request.check ? complain(line) : report_error(line);
  }
  if (count > kMostShown && !request.check) report_error(formatted("and {} more", count - kMostShown));
  return count + std::ssize(needs.problems);
}

}  // namespace

int prewarm(const Request& request, const Inputs& inputs, const Workshop& workshop, bool prints_counts) {
  const auto start = std::chrono::steady_clock::now();
  KernelCache& cache = *workshop.cache;
  if (!request.output.empty()) check_replaceable(request.output);
  if (!request.output.empty() && inputs.workload.empty()) {
    fail(ErrorCode::argument, "the workload has no ops to bundle");
  }

  // What this machine has cached says nothing of what a bundle will bring to another.
  const bool checks_bundles = request.check && !inputs.bundles.empty();
  const Tunings tunings(checks_bundles ? tunings_in(inputs.bundles) : cache.store().tunings(),
                        cache.object_format());
  Needs needs = [&] {
    const Progress progress("planning");
    return needs_of(inputs.workload, workshop.targets, tunings.winners(),
                    std::min(request.processes(), core_count()), &is_interrupted());
  }();
  Compiling compiling(needs.kernels, cache);
  if (checks_bundles) {
    for (const cache::Bundle& bundle : inputs.bundles) {
      if (const auto problem = why_stale(bundle)) needs.problems.emplace_back(ErrorCode::io, *problem);
      compiling.look_in(bundle);
    }
  } else {
    compiling.look_in_cache(workshop.purpose);
  }
  if (!request.check) {
    compiling.compile_missing(request.processes());
    // The folder may be shipped without its layers.
    for (const cache::Entry& tuning : tunings.entries_of(needs.tuned_classes)) cache.keep(tuning);
    compiling.check_stored();
  }

  const Int failed = list_problems(needs, compiling.jobs(), request);
  const Int compiled = compiling.count(State::compiled);
  const Int cached = compiling.count(State::cached);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (prints_counts && request.json) {
    report_json({{"compiled", compiled}, {"cached", cached}, {"failed", failed}});
  } else if (prints_counts) {
    print("{} compiled, {} cached, {} {} in {} ({:.1f} s)\n", compiled, cached, failed,
          request.check ? "missing" : "failed", checks_bundles ? "the bundle" : cache.store().paths(),
          time.count());
  }
  if ((failed > 0 || is_interrupted()) && writes_bundle(request, inputs)) {
    report_error("no bundle was written");
  }
  end_if_interrupted();
  if (failed > 0) return 1;
  write_prewarmed_bundle(request, inputs, needs, tunings, cache);
  return 0;
}

int prewarm(const Request& request) {
  const Inputs inputs = read_inputs(request);
  const Workshop workshop(request, inputs,
                          request.check ? cache::Purpose::serving : cache::Purpose::prewarming);
  for (const cache::Bundle& bundle : inputs.bundles) {
    if (const auto problem = why_untuned(bundle)) complain(*problem);
  }
  if (const auto problem = inputs.bundles.empty() ? why_untuned(Tunings(*workshop.cache)) : std::nullopt) {
    complain(*problem);
  }
  return prewarm(request, inputs, workshop, true);
}

}  // namespace kiln::cli
