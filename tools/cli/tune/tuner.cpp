#include "tools/cli/tune/tuner.hpp"

#include "cache/prune.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/compile/cache_places.hpp"
#include "runtime/compile/tuning.hpp"
#include "runtime/ir/steps/work.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/canonical.hpp"
#include "tools/cli/compiling.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/tune/trial.hpp"

namespace kiln::cli {
namespace {

// A smaller gain may be noise, and is not worth another order of a sum.
constexpr double kLeastGain = 1.01;

// Losers compile into a folder of their own, with the user's cache beneath it.
Settings with_scratch_cache(Settings settings, const std::string& folder) {
  const cache::Places places = cache_places(settings);
  settings.cache_layers = {places.folder.value()};
  settings.cache_layers.insert(settings.cache_layers.end(), places.layers.begin(), places.layers.end());
  settings.cache_dir = folder;
  settings.cache_limit = kNoLimit;
  return settings;
}

void refuse_differences(const Candidates& candidates, const std::vector<Int>& counts) {
  const auto wrong = std::ranges::find_if(counts, [](Int count) { return count > 0; });
  if (wrong == counts.end()) return;
  const Int number = wrong - counts.begin();
  fail(ErrorCode::device_fault,
       "candidate {} ({}) and the general kernel differ in {} elements, so it stays untuned. Either the "
       "program magnifies rounding errors or scatters to one place twice, or this is a fault in Kiln.",
       number, candidates[number].reason, *wrong);
}

}  // namespace

Tuner::Tuner(const Settings& settings, const Workshop& workshop)
    : cache_(*workshop.cache),
      target_(workshop.targets.front()),
      runtime_(with_scratch_cache(settings, scratch_.path())),
      stopwatch_(runtime_) {}

KernelCache& Tuner::scratch_cache() { return detail::RuntimeState::of(runtime_).kernels; }

void Tuner::compile_for(const std::vector<TuningTask>& tasks, int processes) {
  const Needs needs = needs_of(tasks, target_);
  Compiling compiling(needs.kernels, scratch_cache());
  compiling.look_in_cache(cache::Purpose::serving);
  compiling.compile_missing(processes);
}

Json Tuner::decide(const TuningTask& task) {
  const PlannedTask planned(task, target_);
  const Trial trial(runtime_, stopwatch_, task.signature, planned.plan, task.step, planned.candidates,
                    task.fill);
  refuse_differences(planned.candidates, trial.check());
  const std::vector<double> times = trial.time();
  const auto fastest = std::ranges::min_element(times);
  const std::size_t winner = times[0] > kLeastGain * *fastest ? fastest - times.begin() : 0;
  store(task, planned, winner, times);

  Json candidates = Json::array();
  for (std::size_t i = 0; i < times.size(); ++i) {
    candidates.push_back({{"kernel", planned.candidates[i].launches.back().kernel.name},
                          {"reason", planned.candidates[i].reason},
                          {"microseconds", times[i]}});
  }
  return {{"place", task.place},
          {"signature", Json::parse(op_of(task.signature))},
          {"step", task.step},
          {"untuned_microseconds", times[0]},
          {"microseconds", times[winner]},
          {"winner", winner},
          {"candidates", std::move(candidates)}};
}

// The kernels go first, so that no call finds a tuning without them.
void Tuner::store(const TuningTask& task, const PlannedTask& planned, std::size_t winner,
                  const std::vector<double>& times) {
  const std::vector<Launch>& launches = planned.candidates[winner].launches;
  const Signature call = canonical_signature(task.signature, planned.plan.program.needed_values());
  for (const Launch& launch : launches) {
    keep(task, credited(*scratch_cache().get(launch.kernel.name, render(launch.kernel), target_.arch), call));
  }
  const Work work = work_of(planned.plan.program, planned.plan.program.steps[task.step]);
  const Tuning tuning = {stopwatch_.context().model(),
                         cache_.object_format(),
                         task.shape_class,
                         names_of(planned.candidates)[winner],
                         times[winner],
                         times[0],
                         work.bytes,
                         work.operations};
  // Only a stale one can be there.
  cache_.store().needed_folder().remove(tuning_id(tuning.card, tuning.shape_class));
  keep(task, entry_of(tuning, launches.back().kernel.name, target_.arch, call));
}

void Tuner::keep(const TuningTask& task, const cache::Entry& entry) {
  cache_.keep(entry);
  kept_.emplace_back(&task, entry.id);
}

void Tuner::check_stored(std::vector<Error>& problems) {
  cache::Store& store = cache_.store();
  store.close();
  const auto is_gone = [&](const auto& kept) { return !store.needed_folder().read(kept.second).entry; };
  if (const auto gone = std::ranges::find_if(kept_, is_gone); gone != kept_.end()) {
    problems.emplace_back(
        ErrorCode::io,
        formatted("{}: its tuning or its kernel has been evicted, since the cache's limit of {} is too small",
                  gone->first->place, size_text(store.limit())));
  }
}

}  // namespace kiln::cli
