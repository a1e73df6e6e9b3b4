// kiln cache ls, stats, verify, prune and clear.
#include "base/fail.hpp"
#include "cache/index.hpp"
#include "cache/prune.hpp"
#include "cache/verify.hpp"
#include "runtime/compile/cache_places.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/table.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

using cache::Folder;
using cache::Index;
using std::chrono::seconds;

Folder folder_of(const Request& request) {
  const auto folder = cache_places(request.settings).folder;
  if (!folder) fail(ErrorCode::io, "{}", cache::kNoFolder);
  return Folder(*folder);
}

// Says that there is no cache, if so, in place of a table of nothing.
void report(const Request& request, const Folder& folder, Json json, const std::vector<Row>& table) {
  json["folder"] = folder.root().native();
  if (request.json) {
    report_json(std::move(json));
    if (!folder.is_cache()) complain(formatted("there is no cache in {}", folder.root().native()));
  } else {
    folder.is_cache() ? print_table(table) : print("There is no cache in {}\n", folder.root().native());
  }
}

std::string age_text(cache::FileTime time) {
  const Int age = std::chrono::floor<seconds>(std::chrono::system_clock::now() - time).count();
  for (const auto& [unit, length] : {std::pair("d", 86400), {"h", 3600}, {"min", 60}}) {
    if (age >= length) return formatted("{} {} ago", age / length, unit);
  }
  return "just now";
}

Row row_of(const Json& entry, const cache::Survey::Stored& stored) {
  constexpr std::size_t kWidestProgram = 60;
  const std::string program = entry.at("program");
  const std::string maker = entry.at("format") == "cubin" ? entry.at("compiler") : "emulator";
  return {stored.id.key,
          entry.at("name"),
          joined(entry.at("dtypes").get<Row>(), ","),
          entry.at("arch"),
          stored.id.is_tuning() ? "tuning" : maker,
          size_text(stored.bytes),
          age_text(stored.used),
          stored.is_prewarmed ? "yes" : "no",
          shortened(program, kWidestProgram)};
}

std::string index_text(const Folder& folder) {
  constexpr std::array kNames = {"intact", "missing", "damaged", "newer"};
  return kNames.at(
      static_cast<int>(folder.is_cache() ? cache::read_index(folder).state : Index::State::missing));
}

int remove_beyond(const Request& request, const cache::Allowance& allowance) {
  const Folder folder = folder_to_change(request);
  const cache::Removal removal = cache::prune(folder, allowance);
  if (folder.is_cache()) cache::update_index(folder, removal.left);
  for (const std::string& failure : removal.failures) {
    report_error("cannot remove " + failure);
  }
  const cache::Survey left = folder.survey();
  report(request, folder,
         {{"removed", removal.entries},
          {"removed_temporary_files", removal.temporaries},
          {"freed_bytes", removal.bytes},
          {"failed", removal.failures.size()},
          {"entries", left.entries.size()},
          {"bytes", left.entry_bytes()}},
         {{"", "ENTRIES", "TEMPORARY FILES", "SIZE"},
          {"removed", std::to_string(removal.entries), std::to_string(removal.temporaries),
           size_text(removal.bytes)},
          {"left", std::to_string(left.entries.size()), std::to_string(left.temporaries.size()),
           size_text(left.entry_bytes())}});
  return removal.failures.empty() ? 0 : 1;
}

}  // namespace

Folder folder_to_change(const Request& request) {
  Folder folder = folder_of(request);
  if (folder.is_cache() && cache::read_index(folder).state == Index::State::newer) {
    fail(ErrorCode::io,
         "the cache in {} is of a newer format, and was left as it is. Use the newer Kiln's command, "
         "or if there is none, remove index.json.",
         folder.root().native());
  }
  return folder;
}

int cache_ls(const Request& request) {
  const Folder folder = folder_of(request);
  const Index index = folder.is_cache() ? cache::read_index(folder) : Index();
  std::vector<cache::Survey::Stored> listed = folder.survey().entries;
  std::ranges::stable_sort(listed, std::greater(), &cache::Survey::Stored::used);
  Json entries = Json::array();
  std::vector<Row> table = {
      {"KEY", "NAME", "DTYPES", "ARCH", "NVRTC", "SIZE", "USED", "PREWARMED", "PROGRAM"}};
  for (const cache::Survey::Stored& stored : listed) {
    const auto line = cache::index_line(stored, index, folder);
    if (!line) continue;
    Json& entry = entries.emplace_back(Json::parse(*line));
    entry["file"] = folder.entry_path(stored.id).native();
    entry["last_used"] = std::chrono::floor<seconds>(stored.used).time_since_epoch().count();
    entry["prewarmed"] = stored.is_prewarmed;
    table.push_back(row_of(entry, stored));
  }
  if (entries.size() < listed.size()) {
    complain(formatted("{} of the entries cannot be listed; 'kiln cache verify' says why",
                       listed.size() - entries.size()));
  }
  report(request, folder, {{"entries", std::move(entries)}}, table);
  return 0;
}

int cache_stats(const Request& request) {
  const cache::Places places = cache_places(request.settings);
  const Folder folder = folder_of(request);
  const cache::Survey survey = folder.survey();
  const auto prewarmed = std::ranges::count(survey.entries, true, &cache::Survey::Stored::is_prewarmed);
  const bool has_limit = places.limit != kNoLimit;
  const std::string index = index_text(folder);
  Json json = {{"folder", folder.root().native()},
               {"entries", survey.entries.size()},
               {"prewarmed", prewarmed},
               {"bytes", survey.entry_bytes()},
               {"limit_bytes", has_limit ? Json(places.limit) : Json()},
               {"temporary_files", survey.temporaries.size()},
               {"index", index},
               {"layers", Json::array()}};
  std::vector<Row> table = {{"folder", folder.root()},
                            {"entries", std::to_string(survey.entries.size())},
                            {"prewarmed", std::to_string(prewarmed)},
                            {"size", size_text(survey.entry_bytes())},
                            {"limit", has_limit ? size_text(places.limit) : "none"},
                            {"temporary files", std::to_string(survey.temporaries.size())},
                            {"index", index}};
  for (const cache::Path& layer : places.layers) {
    Json& described = json["layers"].emplace_back(Json{{"folder", layer.native()}});
    try {
      const cache::Survey held = Folder(layer).survey();
      described.update({{"entries", held.entries.size()}, {"bytes", held.entry_bytes()}});
      table.push_back({"layer", formatted("{} (entries: {}, {})", layer.native(), held.entries.size(),
                                          size_text(held.entry_bytes()))});
    } catch (const std::system_error& error) {
      described["problem"] = error.code().message();
      table.push_back({"layer", formatted("{} ({})", layer.native(), error.code().message())});
    }
  }
  request.json ? report_json(json) : print_table(table);
  if (!folder.is_cache()) complain(formatted("there is no cache in {}", folder.root().native()));
  return 0;
}

int cache_verify(const Request& request) {
  const Folder folder = request.repair ? folder_to_change(request) : folder_of(request);
  const cache::Verdict verdict = cache::verify(folder);
  std::vector<cache::Fault> left = verdict.faults;
  if (request.repair && !left.empty()) {
    cache::repair(folder, verdict);
    left = cache::verify(folder).faults;
  }
  Json problems = Json::array();
  std::vector<Row> table;
  for (const cache::Fault& fault : verdict.faults) {
    const bool is_repaired = std::ranges::find(left, fault.path, &cache::Fault::path) == left.end();
    problems.push_back(
        {{"file", fault.path.native()}, {"problem", fault.problem}, {"repaired", is_repaired}});
    table.push_back(
        {formatted("{} {}{}", fault.path.native(), fault.problem, is_repaired ? " (repaired)" : "")});
  }
  if (verdict.has_newer_index) table.push_back({"The index is of a newer format, and was not checked."});
  const bool can_mend = !request.repair && std::ranges::any_of(left, &cache::Fault::is_damaged);
  table.push_back({formatted("intact entries: {}, problems: {}{}", verdict.intact_entries, left.size(),
                             can_mend ? ". Run this with --repair to mend the damage." : "")});
  report(request, folder, {{"intact", verdict.intact_entries}, {"problems", problems}}, table);
  // A misspelt path must not pass for a sound cache.
  if (!cache::status_of(folder.root())) {
    fail(ErrorCode::io, "the folder {} does not exist", folder.root().native());
  }
  return left.empty() ? 0 : 1;
}

int cache_prune(const Request& request) {
  cache::Allowance allowance = {cache_places(request.settings).limit};
  if (request.days) allowance.unused_for = std::chrono::days(*request.days);
  return remove_beyond(request, allowance);
}

int cache_clear(const Request& request) { return remove_beyond(request, cache::kNothing); }

}  // namespace kiln::cli
