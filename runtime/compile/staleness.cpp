#include "runtime/compile/staleness.hpp"

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/workload/needs.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

Descriptions descriptions_in(const cache::Bundle& bundle, std::optional<int> arch) {
  Descriptions descriptions;
  for (const cache::Entry& entry : bundle.entries) {
    if (entry.id.is_tuning()) continue;
    auto description = cache::Description::from_json(entry.description);
    if (!arch || description.arch == target_for(*arch).name()) {
      descriptions.emplace(entry.id, std::move(description));
    }
  }
  return descriptions;
}

// Nothing, for what this release cannot plan.
std::vector<Need> needs_or_none(const std::function<Workload()>& workload, const std::string& arch,
                                const Winners& winners = {}) {
  try {
    return needs_of(workload(), std::array{parse_target(arch)}, winners, library_threads()).kernels;
  } catch (const Error&) {
    return {};
  }
}

// Another release may want kernels for sizes that were all one to the release before.
bool lacks_kernels(const cache::Bundle& bundle, const Descriptions& entries) {
  std::set<std::pair<std::string, std::string>> targets;
  for (const auto& [id, description] : entries) targets.emplace(description.arch, description.format);
  for (const auto& [arch, format] : targets) {
    for (const Need& need :
         needs_or_none([&] { return read_workload(bundle.workload, bundle.name); }, arch)) {
      if (!need.is_general && !bundle.has_key(kernel_key(format, need.source, need.arch))) return true;
    }
  }
  return false;
}

std::optional<std::string> warning_of(const std::vector<cache::Entry>& stale, std::string_view place,
                                      std::string_view arguments) {
  if (stale.empty()) return std::nullopt;
  std::set<std::string> cards;
  for (const cache::Entry& entry : stale) cards.insert(tuning_in(entry).value().card);
  return formatted(
      "{} has {} stale {}, since this Kiln plans otherwise than the one that timed them. Those calls run "
      "untuned. "
      "Time them again with 'kiln tune {}' on {}.",
      place, stale.size(), stale.size() > 1 ? "tunings" : "tuning", arguments, joined(cards, ", and on "));
}

}  // namespace

std::string_view release() { return KILN_VERSION; }

std::set<cache::Id> stale_among(const Descriptions& entries, const Tunings& tunings) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> calls;
  for (const auto& [id, entry] : entries) calls[{entry.arch, entry.format}].insert(entry.call);
  std::set<std::string> wanted;
  for (const auto& [target, ops] : calls) {
    Workload workload;
    for (const std::string& op : ops) workload.push_back({op});
    for (const Need& need : needs_or_none([&] { return workload; }, target.first, tunings.winners())) {
      wanted.insert(kernel_key(target.second, need.source, need.arch));
    }
  }
  std::set<cache::Id> stale;
  for (const auto& [id, entry] : entries) {
    if (!wanted.contains(id.key)) stale.insert(id);
  }
  return stale;
}

std::optional<std::string> why_stale(const cache::Bundle& bundle, std::optional<int> arch) {
  const Descriptions entries = descriptions_in(bundle, arch);
  const std::size_t stale = stale_among(entries, Tunings(tunings_in(bundle))).size();
  if (stale == 0 && (bundle.release == release() || !lacks_kernels(bundle, entries))) return std::nullopt;
  return formatted(
      "the bundle {} is stale: {}Kiln {} built it, and this one ({}) {}. Rebuild it with 'kiln prewarm "
      "BUNDLE'.",
      bundle.name, bundle.release == release() ? "another build of " : "", bundle.release, release(),
      stale > 0 ? formatted("has no use for {} of {} kernels", stale, entries.size()) : "needs more kernels");
}

Standing standing_of(const cache::Entry& tuning, const Tunings& tunings) {
  const auto description = cache::Description::from_json(tuning.description);
  const std::optional<Tuning> fields = tuning_in(tuning);
  if (!fields) return Standing::current;
  std::vector<std::string> classes;
  try {
    const Signature call = Sweep({description.call})[0];
    const Planning planning(call, parse_target(description.arch));
    if (planning.has(fields->shape_class, fields->winner)) return Standing::current;
    classes = planning.classes();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A call that this release cannot plan has nothing to time.
  }
  const auto is_untuned = [&](const std::string& shape_class) {
    return shape_class == fields->shape_class || tunings.of(shape_class, fields->card).empty();
  };
  return std::ranges::any_of(classes, is_untuned) ? Standing::stale : Standing::superseded;
}

std::vector<cache::Entry> stale_tunings(std::vector<cache::Entry> entries, const Tunings& tunings) {
  std::erase_if(entries,
                [&](const cache::Entry& entry) { return standing_of(entry, tunings) != Standing::stale; });
  return entries;
}

std::optional<std::string> why_untuned(const cache::Bundle& bundle) {
  const Tunings tunings(tunings_in(bundle));
  return warning_of(stale_tunings(tunings.entries(), tunings), "the bundle " + bundle.name,
                    "BUNDLE --output BUNDLE");
}

std::optional<std::string> why_untuned(const Tunings& of_cache, std::string_view program) {
  std::vector<cache::Entry> entries = of_cache.entries();
  std::erase_if(entries, [&](const cache::Entry& entry) {
    return !program.empty() && cache::Description::from_json(entry.description).program != program;
  });
  return warning_of(stale_tunings(std::move(entries), of_cache), "the cache", "--stale");
}

std::optional<std::string> why_unfit(const cache::Bundle& bundle, int arch, std::string_view object_format,
                                     int driver_major) {
  std::set<std::string> all;
  std::set<std::string> loadable;
  for (const auto& [id, description] : descriptions_in(bundle, arch)) {
    if (description.format != object_format) continue;
    all.insert(id.key);
    if (id.variant <= driver_major) loadable.insert(id.key);
  }
  if (all.empty() && !bundle.entries.empty()) {
    const bool has_arch = std::ranges::count(bundle.archs, target_for(arch).name()) > 0;
    return has_arch ? formatted("the bundle {} has no kernels in this driver's format, '{}'", bundle.name,
                                object_format)
                    : formatted(
                          "the bundle {0} is for {1}, and this GPU is sm_{2}. Build one with 'kiln prewarm "
                          "BUNDLE --arch sm_{2} --output NEW_BUNDLE'.",
                          bundle.name, joined(bundle.archs, ", "), arch);
  }
  if (loadable.size() < all.size()) {
    return formatted(
        "the bundle {0} is too new for this driver: NVRTC {1} built it, and the driver is for CUDA {2}. "
        "Rebuild it "
        "with 'KILN_NVRTC=path/to/libnvrtc.so.{2} kiln prewarm BUNDLE'.",
        bundle.name, joined(bundle.compilers, " and "), driver_major);
  }
  return why_stale(bundle, arch);
}

}  // namespace kiln
