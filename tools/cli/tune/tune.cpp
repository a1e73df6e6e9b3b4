#include <cmath>
#include <cstdlib>

#include "cache/index.hpp"
#include "runtime/dispatch/tuning.hpp"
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

Json run_contests(const std::vector<Contest>& contests, const Request& request, const Workshop& workshop,
                  std::vector<Error>& problems) {
  Json results = Json::array();
  if (contests.empty()) return results;
  workshop.cache->store().needed_folder().now();  // It takes a write.
  Tuner tuner(request.settings, workshop);
  tuner.compile_for(contests, request.processes());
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
  request.json ? report_json({{"card", card}, {"forgotten", forgotten}})
               : print("forgot {} tunings for {} in {}\n", forgotten, card, folder.root().native());
  if (left > 0) report_error(formatted("{} tunings still apply, from a layer or a bundle", left));
  return left > 0 ? 1 : 0;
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
    for (const Error& problem : problems) report_error(problem.what());
    return std::max(forget(contests, card, request, store), problems.empty() ? 0 : 1);
  }
  // To time them again could change results for nothing. As in a prewarm, a bundle is checked alone.
  for (const cache::Bundle& bundle : inputs.bundles) store.add_bundle(bundle);
  const bool checks_bundles = request.check && !inputs.bundles.empty();
  const Tunings tunings(checks_bundles ? tunings_in(inputs.bundles) : store.tunings());
  const std::size_t cached = std::erase_if(
      contests, [&](const Contest& contest) { return !tunings.of(contest.shape_class, card).empty(); });
  const std::vector<Contest> untuned = request.check ? std::exchange(contests, {}) : std::vector<Contest>();
  const Json results = run_contests(contests, request, workshop, problems);

  for (const Error& problem : problems) report_error(problem.what());
  for (const Contest& contest : untuned) complain(contest.place + " is not tuned");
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
  return write_bundle(request, inputs, workshop.targets.front());
}

}  // namespace kiln::cli
