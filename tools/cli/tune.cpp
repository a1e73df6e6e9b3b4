#include <cmath>
#include <cstdlib>

#include "cache/index.hpp"
#include "cache/prune.hpp"
#include "runtime/dispatch/cache_places.hpp"
#include "runtime/dispatch/runtime_state.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/essence.hpp"
#include "tools/cli/bundles.hpp"
#include "tools/cli/compiling.hpp"
#include "tools/cli/contest.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/trial.hpp"
#include "tools/cli/work.hpp"
#include "tools/cli/workers.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/print.hpp"
#include "tools/support/temporary_folder.hpp"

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
  settings.cache_limit = cache::kNoLimit;
  return settings;
}

class Tuner {
 public:
  Tuner(const Request& request, const Workshop& workshop)
      : cache_(*workshop.cache),
        target_(workshop.targets.front()),
        runtime_(with_scratch_cache(request.settings, scratch_.path())),
        stopwatch_(runtime_) {}

  KernelCache& scratch_cache() { return detail::RuntimeState::of(runtime_).kernels; }

  /// Stores the winner, unless a candidate's results differ: then it throws.
  Json decide(const Contest& contest) {
    const Field field(contest, target_);
    const Trial trial(runtime_, stopwatch_, contest.signature, field.plan, contest.step, field.candidates,
                      contest.fill);
    refuse_differences(field.candidates, trial.check());
    const std::vector<double> times = trial.time();
    const auto fastest = std::ranges::min_element(times);
    const std::size_t winner = times[0] > kLeastGain * *fastest ? fastest - times.begin() : 0;
    store(contest, field, winner, times);

    Json candidates = Json::array();
    for (std::size_t i = 0; i < times.size(); ++i) {
      candidates.push_back({{"kernel", field.candidates[i].launches.back().kernel.name},
                            {"reason", field.candidates[i].reason},
                            {"microseconds", times[i]}});
    }
    return {{"place", contest.place},
            {"signature", Json::parse(op_of(contest.signature))},
            {"step", contest.step},
            {"untuned_microseconds", times[0]},
            {"microseconds", times[winner]},
            {"winner", winner},
            {"candidates", std::move(candidates)}};
  }

  /// Success means that the next process finds it all.
  void check_stored(std::vector<Error>& problems) {
    cache::Store& store = cache_.store();
    store.close();
    const auto is_gone = [&](const auto& kept) { return !store.needed_folder().read(kept.second).entry; };
    if (const auto gone = std::ranges::find_if(kept_, is_gone); gone != kept_.end()) {
      problems.emplace_back(
          ErrorCode::io,
          formatted(
              "{}: its tuning or its kernel has been evicted, since the cache's limit of {} is too small",
              gone->first->place, size_text(store.limit())));
    }
  }

 private:
  static void refuse_differences(const Candidates& candidates, const std::vector<Int>& counts) {
    const auto wrong = std::ranges::find_if(counts, [](Int count) { return count > 0; });
    if (wrong == counts.end()) return;
    const Int number = wrong - counts.begin();
    fail(ErrorCode::device_fault,
         "candidate {} ({}) and the general kernel differ in {} elements, so it stays untuned. Either the "
         "program "
         "magnifies rounding errors or scatters to one place twice, or this is a fault in Kiln.",
         number, candidates[number].reason, *wrong);
  }

  // The kernels go first, so that no call finds a tuning without them.
  void store(const Contest& contest, const Field& field, std::size_t winner,
             const std::vector<double>& times) {
    const std::vector<Launch>& launches = field.candidates[winner].launches;
    const Signature call = essence_of(contest.signature, field.plan.program.frozen);
    for (const Launch& launch : launches) {
      keep(contest,
           credited(*scratch_cache().get(launch.kernel.name, render(launch.kernel), target_.arch), call));
    }
    const Work work = work_of(field.plan.program, field.plan.program.steps[contest.step]);
    const Tuning tuning = {stopwatch_.context().model(),
                           cache_.object_format(),
                           contest.shape_class,
                           names_of(field.candidates)[winner],
                           times[winner],
                           times[0],
                           work.bytes,
                           work.operations};
    keep(contest, entry_of(tuning, launches.back().kernel.name, target_.arch, call));
  }

  void keep(const Contest& contest, const cache::Entry& entry) {
    cache_.keep(entry);
    kept_.emplace_back(&contest, entry.id);
  }

  KernelCache& cache_;
  std::vector<std::pair<const Contest*, cache::Id>> kept_;
  const Target target_;
  const TemporaryFolder scratch_;
  Runtime runtime_;
  Stopwatch stopwatch_;
};

void print_result(const Json& result) {
  const Json& winner = result["candidates"][result["winner"].get<int>()];
  const std::string outcome =
      result["winner"] == 0 ? "the untuned choice stands"
                            : formatted("from {:.2f} us; {}", result["untuned_microseconds"].get<double>(),
                                        winner["reason"].get<std::string>());
  print("{}: {:.2f} us, the best of {}: {}\n", printable(result["place"].get<std::string>()),
        result["microseconds"].get<double>(), result["candidates"].size(), outcome);
}

Json run_contests(const std::vector<Contest>& contests, const Request& request, const Workshop& workshop,
                  std::vector<Error>& problems) {
  Json results = Json::array();
  if (contests.empty()) return results;
  workshop.cache->store().needed_folder().now();  // It takes a write.
  Tuner tuner(request, workshop);
  // A kernel that fails here is compiled again by its contest, which then reports it.
  const Needs needs = needs_of(contests, workshop.targets.front());
  Compiling compiling(needs.kernels, tuner.scratch_cache());
  compiling.look_in_cache(cache::Purpose::serving);
  compiling.compile_missing(request.processes());
  for (const Contest& contest : contests) {
    if (is_interrupted()) break;
    try {
      results.push_back(within([&] { return contest.place; }, [&] { return tuner.decide(contest); }));
      if (!request.json) print_result(results.back());
    } catch (const Error& error) {
      if (error.code() == ErrorCode::no_compiler || error.code() == ErrorCode::io) throw;
      problems.push_back(error);
    }
  }
  tuner.check_stored(problems);
  return results;
}

double mean_gain(const Json& results) {
  double sum = 0;
  for (const Json& result : results) {
    sum += std::log(result["untuned_microseconds"].get<double>() / result["microseconds"].get<double>());
  }
  return results.empty() ? 1 : std::exp(sum / static_cast<double>(results.size()));
}

int forget(const std::vector<Contest>& contests, const std::string& card, const Request& request,
           cache::Store& store) {
  const cache::Folder folder = folder_to_change(request);
  Int forgotten = 0;
  Int left = 0;
  for (const Contest& contest : contests) {
    const cache::Id id = tuning_id(card, contest.shape_class);
    if (folder.read(id).entry) ++forgotten;
    folder.remove(id);
    if (store.find_tuning(id.key)) ++left;
  }
  if (folder.is_cache()) cache::update_index(folder, folder.survey());
  request.json ? print_json({{"card", card}, {"forgotten", forgotten}})
               : print("forgot {} tunings for {} in {}\n", forgotten, card, folder.root().native());
  if (left > 0) complain(formatted("{} tunings still apply, from a layer or a bundle", left));
  return left > 0 ? 1 : 0;
}

// For the architectures that --arch names, or else for those of the bundles, and the GPU's.
int write_bundle(Request request, const Inputs& inputs, const Target& target) {
  if (request.archs.empty() && !inputs.bundles.empty()) {
    request.archs = {target.name()};
    for (const cache::Bundle& bundle : inputs.bundles)
      std::ranges::copy(bundle.archs, std::back_inserter(request.archs));
  }
  return prewarm(request, inputs, Workshop(request, inputs, cache::Purpose::prewarming), false);
}

}  // namespace

int tune(const Request& given) {
  // They are meant for an application, and would catch the programs that check the candidates.
  for (const char* variable : {"KILN_RECORD", "KILN_STRICT"}) {
    unsetenv(variable);  // NOLINT(concurrency-mt-unsafe)
  }
  Request request = given;
  const Inputs inputs = read_inputs(request);
  request.settings = settings_to_run_with(request);
  request.archs.clear();
  if (!request.output.empty()) check_replaceable(request.output);
  // With no bundle, it is for the GPU's architecture.
  const Workshop workshop(
      request, {}, request.forget || request.check ? cache::Purpose::serving : cache::Purpose::prewarming);
  const std::string& card = workshop.card;
  cache::Store& store = workshop.cache->store();

  std::vector<Error> problems;
  std::vector<Contest> contests = contests_in(inputs.workload, workshop.targets.front(), problems);
  if (request.forget) {
    for (const Error& problem : problems) complain(problem.what());
    return std::max(forget(contests, card, request, store), problems.empty() ? 0 : 1);
  }
  // To time them again could change results for nothing. As in a prewarm, a bundle is checked alone.
  for (const cache::Bundle& bundle : inputs.bundles) store.add_bundle(bundle);
  const bool checks_bundles = request.check && !inputs.bundles.empty();
  const Tunings tunings(checks_bundles ? tunings_in(inputs.bundles) : store.tunings());
  const std::size_t cached = std::erase_if(
      contests, [&](const Contest& contest) { return !tunings.of(contest.shape_class, card).empty(); });
  if (request.check) {
    for (const Contest& contest : contests) {
      problems.emplace_back(ErrorCode::io, contest.place + " is not tuned");
    }
    contests.clear();
  }
  const Json results = run_contests(contests, request, workshop, problems);

  for (const Error& problem : problems) complain(problem.what());
  if (request.json) {
    print_json({{"card", card},
                {"tuned", results.size()},
                {"cached", cached},
                {"failed", problems.size()},
                {"mean_gain", mean_gain(results)},
                {"results", results}});
  } else {
    print("{} tuned, {} cached, {} {} on {}; mean gain {:.1f}%\n", results.size(), cached, problems.size(),
          request.check ? "missing" : "failed", card, 100 * (mean_gain(results) - 1));
  }
  end_if_interrupted();
  if (request.output.empty()) return problems.empty() ? 0 : 1;
  if (!problems.empty()) {
    fail(ErrorCode::argument,
         "no bundle was written. 'kiln prewarm' with the same --output bundles what is tuned.");
  }
  request.archs = given.archs;
  return write_bundle(request, inputs, workshop.targets.front());
}

}  // namespace kiln::cli
