#include "tests/support/plan_checks.hpp"

#include <stdexcept>

#include "runtime/core/dtype.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/canonical.hpp"

namespace kiln::test {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void check_view(const Program& program, const View& view) {
  if (view.buffer == kPositions) return;
  const Extent part = extent_of(view.lookup ? view.lookup->table : view.layout);
  const Extent whole = extent_of(program.buffers.at(view.buffer).layout);
  require(!view.lookup || view.index.front().layout.shape == view.layout.shape, "an index has another shape");
  require(part.begin >= part.end || (part.begin >= whole.begin && part.end <= whole.end),
          "a view leaves its buffer");
}

void check_candidate(const Candidate& candidate, const Target& target) {
  require(!candidate.launches.empty(), "a candidate launches nothing");
  for (const Launch& launch : candidate.launches) {
    require(launch.blocks > 0 && launch.blocks % launch.cluster == 0,
            "a grid is empty, or is not whole clusters");
    require(launch.cluster <= target.most_cluster_blocks(), "a cluster is too large");
    require(launch.kernel.threads > 0 && launch.kernel.threads <= 1024,
            "a block has too many threads, or none");
    require(launch.shared_bytes >= 0 && launch.shared_bytes <= target.shared_bytes,
            "shared memory overflows");
    require(launch.parameters.maps.size() <= kMaxTensorMaps, "there are too many tensor maps");
  }
}

void check_plan(const Plan& planned, const Target& target) {
  const Program& program = planned.program;
  require(planned.steps.size() == program.steps.size(), "a step has no candidate");
  for (const Candidate& candidate : planned.steps) check_candidate(candidate, target);
  for (const Step& step : program.steps) {
    for (const View& view : views_of(step)) check_view(program, view);
    for (const Store& store : step.stores) check_view(program, store.target);
  }
}

}  // namespace

void check_planning(const Signature& signature, const Target& target) {
  // With any tuning at all, it works out the classes too.
  const Plan planned = plan(signature, target, {{"another class", {"its winner"}}});
  check_plan(planned, target);

  // A recording of the call is prewarmed, and a strict server then makes it with the general kernels alone.
  const RequiredKernels required =
      required_kernels(canonical_signature(signature, planned.program.needed_values()), target);
  for (const Kernel* kernel : planned.kernels()) {
    const auto is_same = [&](const Kernel& other) { return other == *kernel; };
    require(std::ranges::any_of(required.planned, is_same),
            "a recording would be prewarmed with other kernels");
  }
  const auto is_general = [&](const Kernel& kernel) {
    return std::ranges::count(required.general, kernel) > 0;
  };
  const std::optional<Plan> fallback = plan_fallback(signature, target, is_general);
  require(fallback.has_value(), "the general kernels do not serve");
  check_plan(*fallback, target);
}

}  // namespace kiln::test
