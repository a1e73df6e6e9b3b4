#include <cmath>
#include <cstdlib>

#include "base/environment.hpp"
#include "cache/index.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/compile/tuning.hpp"
#include "tools/cli/bundles.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/tune/tuner.hpp"
#include "tools/cli/workers.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

void print_result(const Json& result) {
  const Json& winner = result["candidates"][result["winner"].get<int>()];
  const std::string outcome =
      result["winner"] == 0 ? "the untuned choice stands"
                            : formatted("from {:.2f} us; {}", result["untuned_microseconds"].get<double>(),
                                        winner["reason"].get<std::string>());
  print("{}: {:.2f} us, the best of {}: {}\n", printable(result["place"].get<std::string>()),
        result["microseconds"].get<double>(), result["candidates"].size(), outcome);
}

Json run_tasks(const std::vector<TuningTask>& tasks, const Request& request, const Workshop& workshop,
               std::vector<Error>& problems) {
  Json results = Json::array();
  if (tasks.empty()) return results;
  workshop.cache->store().needed_folder().now();  // It takes a write.
  Tuner tuner(request.settings, workshop);
  tuner.compile_for(tasks, request.processes());
  for (const TuningTask& task : tasks) {
    if (is_interrupted()) break;
    try {
      results.push_back(within([&] { return task.place; }, [&] { return tuner.decide(task); }));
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

int forget(const std::vector<cache::Id>& ids, const std::string& card, const Request& request,
           cache::Store& store) {
  const cache::Folder folder = folder_to_change(request);
  Int forgotten = 0;
  Int left = 0;
  for (const cache::Id& id : ids) {
    if (folder.read(id).entry) ++forgotten;
    folder.remove(id);
    if (store.find_tuning(id.key)) ++left;
  }
  if (folder.is_cache()) cache::update_index(folder, folder.survey());
  request.json ? report_json({{"card", card}, {"forgotten", forgotten}})
               : print("forgot {} tunings for {} in {}\n", forgotten, request.stale ? "any card" : card,
                       folder.root().native());
  if (left > 0) report_error(formatted("{} tunings still apply, from a layer or a bundle", left));
  return left > 0 ? 1 : 0;
}

std::vector<cache::Id> ids_of(const std::vector<TuningTask>& tasks, const std::string& card) {
  std::vector<cache::Id> ids;
  ids.reserve(tasks.size());
  for (const TuningTask& task : tasks) ids.push_back(tuning_id(card, task.shape_class));
  return ids;
}

// Superseded ones too, which would be stale again if their successors were forgotten.
std::vector<cache::Id> outdated_ids(const Tunings& tunings) {
  std::vector<cache::Id> ids;
  for (const cache::Entry& entry : tunings.entries()) {
    if (standing_of(entry, tunings) != Standing::current) ids.push_back(entry.id);
  }
  return ids;
}

Workload calls_of_stale_tunings(const Tunings& tunings, const std::string& card) {
  Workload calls;
  std::set<std::string> other_cards;
  for (const cache::Entry& entry : stale_tunings(tunings.entries(), tunings)) {
    const auto description = cache::Description::from_json(entry.description);
    if (const std::string own = tuning_in(entry).value().card; own != card) {
      other_cards.insert(own);
    } else {
      calls.push_back({description.call, formatted("'{}'", description.program)});
    }
  }
  for (const std::string& other : other_cards) {
    complain(formatted(
        "stale tunings for {} are left. Time them on such a card, or remove them with --stale --forget.",
        other));
  }
  return calls;
}

// To time those again could change results for nothing. Returns how many there were.
std::size_t drop_tuned(std::vector<TuningTask>& tasks, const Tunings& tunings, const std::string& card) {
  return std::erase_if(tasks, [&](const TuningTask& task) {
    const auto is_current = [&](const cache::Entry& entry) {
      return entry.id == tuning_id(card, task.shape_class) && standing_of(entry, tunings) != Standing::stale;
    };
    return !tunings.of(task.shape_class, card).empty() &&
           std::ranges::any_of(tunings.entries_of({task.shape_class}), is_current);
  });
}

// For the architectures that --arch names, or else for those of the bundles, and the GPU's.
int write_bundle(Request request, const Inputs& inputs, const Target& target) {
  if (request.archs.empty() && !inputs.bundles.empty()) {
    request.archs = {target.name()};
    for (const cache::Bundle& bundle : inputs.bundles) {
      std::ranges::copy(bundle.archs, std::back_inserter(request.archs));
    }
  }
  return prewarm(request, inputs, Workshop(request, inputs, cache::Purpose::prewarming), false);
}

}  // namespace

int tune(const Request& given) {
  if (given.inputs.empty() && !given.stale) throw UsageError("INPUT is required, or else --stale");
  environment::stop_serving();
  Request request = given;
  Inputs inputs = request.stale ? Inputs() : read_inputs(request);
  request.settings = settings_to_run_with(request);
  request.archs.clear();
  if (!request.output.empty()) check_replaceable(request.output);
  // With no bundle, it is for the GPU's architecture.
  const Workshop workshop(
      request, {}, request.forget || request.check ? cache::Purpose::serving : cache::Purpose::prewarming);
  const std::string& card = workshop.card;
  cache::Store& store = workshop.cache->store();

  if (request.stale && request.forget) {
    return forget(outdated_ids(Tunings(store.tunings())), card, request, store);
  }
  if (request.stale) inputs.workload = calls_of_stale_tunings(Tunings(*workshop.cache), card);

  std::vector<Error> problems;
  std::vector<TuningTask> tasks = tasks_in(inputs.workload, workshop.targets.front(), problems);
  if (request.forget) {
    for (const Error& problem : problems) report_error(problem.what());
    return std::max(forget(ids_of(tasks, card), card, request, store), problems.empty() ? 0 : 1);
  }
  // As in a prewarm, a bundle is checked alone.
  for (const cache::Bundle& bundle : inputs.bundles) store.add_bundle(bundle);
  const bool checks_bundles = request.check && !inputs.bundles.empty();
  const Tunings tunings(checks_bundles ? tunings_in(inputs.bundles) : store.tunings());
  const std::size_t cached = drop_tuned(tasks, tunings, card);
  const std::vector<TuningTask> untuned =
      request.check ? std::exchange(tasks, {}) : std::vector<TuningTask>();
  const Json results = run_tasks(tasks, request, workshop, problems);

  for (const Error& problem : problems) report_error(problem.what());
  for (const TuningTask& task : untuned) complain(task.place + " is not tuned");
  const std::size_t failed = problems.size() + untuned.size();
  if (request.json) {
    report_json({{"card", card},
                 {"tuned", results.size()},
                 {"cached", cached},
                 {"failed", failed},
                 {"mean_gain", mean_gain(results)},
                 {"results", results}});
  } else {
    print("{} tuned, {} cached, {} {} on {}; mean gain {:.1f}%\n", results.size(), cached, failed,
          request.check ? "missing" : "failed", card, 100 * (mean_gain(results) - 1));
  }
  if (is_interrupted() && !request.output.empty()) report_error("no bundle was written");
  end_if_interrupted();
  if (request.output.empty()) return failed == 0 ? 0 : 1;
  if (!problems.empty()) {
    fail(ErrorCode::argument,
         "no bundle was written. 'kiln prewarm' with the same --output bundles what is tuned.");
  }
  request.archs = given.archs;
  // A bundle's tuning comes before the cache's, so one that was timed again must go.
  const std::vector<cache::Id> timed = ids_of(tasks, card);
  for (cache::Bundle& bundle : inputs.bundles) {
    std::erase_if(bundle.entries,
                  [&](const cache::Entry& entry) { return std::ranges::count(timed, entry.id) > 0; });
  }
  return write_bundle(request, inputs, workshop.targets.front());
}

}  // namespace kiln::cli
