// kiln cache export and import.
#include "tools/cli/bundles.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "cache/index.hpp"
#include "cache/prune.hpp"
#include "runtime/compile/cache_places.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/compile/staleness.hpp"
#include "tools/cli/table.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

using cache::Bundle;

std::string compiler_of(const cache::Entry& entry) {
  return cache::Description::from_json(entry.description).compiler;
}

// Kernels of one id and one compiler are alike, but tunings may name other winners.
bool is_same_entry(const cache::Entry& x, const cache::Entry& y) {
  return x.id == y.id && (x.id.is_tuning() ? x.object == y.object : compiler_of(x) == compiler_of(y));
}

// Each variant that the cache has. Their descriptions name the workload's calls, and not those that happened
// to come first, so that the bytes do not depend on the cache's past.
Bundle bundle_for(const Inputs& inputs, const Needs& needs, const Tunings& tunings, KernelCache& cache) {
  std::vector<cache::Entry> entries = tunings.entries_of(needs.tuned_classes);
  // A rebuild keeps the stale ones, so that the bundle goes on saying what is to be timed again.
  for (cache::Entry& entry : stale_tunings(Tunings(tunings_in(inputs.bundles)).entries(), tunings)) {
    const int arch = parse_target(cache::Description::from_json(entry.description).arch).arch;
    if (std::ranges::count(needs.kernels, arch, &Need::arch) > 0) entries.push_back(std::move(entry));
  }
  Int missing = 0;
  for (const Need& need : needs.kernels) {
    const std::string key = cache.key_of(need.source, need.arch);
    const std::size_t before = entries.size();
    for (int newest = cuda::kAnyMajor;
         auto entry = cache.store().find(key, {cuda::kOldestMajor, newest}).entry;) {
      newest = entry->id.variant - 1;
      entries.push_back(credited(std::move(*entry), need.call));
    }
    if (entries.size() > before) continue;
    report_error(name_with_place(need) + " is missing");
    ++missing;
  }
  if (missing > 0) {
    fail(ErrorCode::io,
         "{} lacks {} of the workload's kernels. Run 'kiln prewarm' first, with the same --arch.",
         cache.store().paths(), missing);
  }
  return cache::bundle_of(std::string(release()), write_workload(inputs.workload), std::move(entries));
}

Descriptions list_entries(const Request& request, const KernelCache& cache) {
  const std::vector<Target> targets = named_targets(request.archs);
  Descriptions entries = cache.store().list();
  std::erase_if(entries, [&](const auto& item) {
    return item.second.format != cache.object_format() ||
           (!targets.empty() && std::ranges::count(targets, item.second.arch, &Target::name) == 0);
  });
  return entries;
}

Bundle export_workload(const Request& request, KernelCache& cache) {
  const Inputs inputs = read_workloads(request.inputs, request);
  std::vector<std::string> archs = request.archs;
  if (archs.empty()) {
    for (const auto& [id, entry] : list_entries(request, cache)) archs.push_back(entry.arch);
  }
  const Tunings tunings(cache);
  Needs needs = needs_of(inputs.workload, named_targets(archs), tunings.winners(), core_count());
  for (const Error& problem : needs.problems) report_error(problem.what());
  if (!needs.problems.empty()) fail(ErrorCode::argument, "no bundle was written");
  if (request.archs.empty()) {
    // The cache's other architectures are there for other workloads.
    std::set<int> wanted;
    for (const Need& need : needs.kernels) {
      if (!need.is_general && cache.has(need.source, need.arch)) wanted.insert(need.arch);
    }
    std::erase_if(needs.kernels, [&](const Need& need) { return !wanted.contains(need.arch); });
  }
  return bundle_for(inputs, needs, tunings, cache);
}

// Its workload is the call that first needed each kernel.
Bundle export_all(const Request& request, KernelCache& cache) {
  const Descriptions listed = list_entries(request, cache);
  const Tunings tunings(cache);
  const std::set<cache::Id> stale = stale_among(listed, tunings);
  std::vector<cache::Entry> entries;
  std::set<std::string> calls;
  for (const auto& [id, description] : listed) {
    if (stale.contains(id)) continue;
    cache::Reading reading = cache.store().find(id.key, {id.variant, id.variant});
    if (!reading.entry) {
      fail(ErrorCode::io,
           "the entry {} is damaged or gone. Run 'kiln cache verify --repair', and prewarm again.",
           id.name());
    }
    calls.insert(cache::Description::from_json(reading.entry->description).call);
    entries.push_back(std::move(*reading.entry));
  }
  if (!stale.empty()) {
    complain(formatted("left out {} kernels that only another release of Kiln can use", stale.size()));
  }
  Bundle bundle = cache::bundle_of(std::string(release()), {}, std::move(entries));
  for (const Target& target : named_targets(request.archs)) {
    if (std::ranges::count(bundle.archs, target.name()) > 0) continue;
    fail(ErrorCode::io, "{} has no kernels for {}", cache.store().paths(), target.name());
  }
  // Many tunings share a kernel, which names only one of their calls.
  for (const cache::Entry& entry : tunings.entries()) {
    const auto description = cache::Description::from_json(entry.description);
    if (std::ranges::count(bundle.archs, description.arch) > 0) calls.insert(description.call);
  }
  Workload workload;
  for (const std::string& call : calls) workload.push_back({call});
  const auto is_lacking = [&](const Need& need) {
    return !bundle.has_key(cache.key_of(need.source, need.arch));
  };
  const Needs needs = needs_of(workload, named_targets(bundle.archs), tunings.winners(), core_count());
  if (const Int lacking = std::ranges::count_if(needs.kernels, is_lacking); lacking > 0) {
    complain(
        formatted("the cache lacks {} kernels of these programs, such as general ones, so an unforeseen call "
                  "may fail. 'kiln prewarm {}' adds them.",
                  lacking, request.output));
  }
  entries = tunings.entries_of(needs.tuned_classes);
  std::ranges::move(bundle.entries, std::back_inserter(entries));
  return cache::bundle_of(bundle.release, write_workload(workload), std::move(entries));
}

Json summary_of(const Bundle& bundle, const std::string& path) {
  return {{"file", path},          {"entries", bundle.entries.size()}, {"tunings", tunings_in(bundle).size()},
          {"archs", bundle.archs}, {"kiln", bundle.release},           {"compilers", bundle.compilers}};
}

std::string summary_text(const Bundle& bundle) {
  const std::size_t tunings = tunings_in(bundle).size();
  return formatted("{} kernels{} for {}, from Kiln {} and NVRTC {}", bundle.entries.size() - tunings,
                   tunings > 0 ? formatted(" and {} {}", tunings, tunings > 1 ? "tunings" : "tuning") : "",
                   joined(bundle.archs, ", "), bundle.release, joined(bundle.compilers, ", "));
}

// What the old one serves, and the new one does not.
std::vector<std::string> losses_from(const Bundle& old, const Bundle& bundle) {
  const auto targets_of = [](const Bundle& one) {
    std::set<std::string> targets;
    for (const cache::Entry& entry : one.entries) {
      if (entry.id.is_tuning()) continue;
      const auto description = cache::Description::from_json(entry.description);
      targets.insert(
          formatted("its kernels for {}", description.format == "cubin" ? description.arch : "the emulator"));
    }
    return targets;
  };
  std::vector<std::string> losses;
  std::ranges::set_difference(targets_of(old), targets_of(bundle), std::back_inserter(losses));
  const Tunings kept(tunings_in(bundle));
  const auto is_lost = [&](const cache::Entry& tuning) {
    return bundle.find(tuning.id) == nullptr && standing_of(tuning, kept) != Standing::superseded;
  };
  if (const Int lost = std::ranges::count_if(tunings_in(old), is_lost); lost > 0) {
    losses.push_back(formatted("{} of its tunings, which 'kiln tune' can make anew", lost));
  }
  return losses;
}

std::string keep_as_old(const std::string& path) {
  std::string backup = path + ".old";
  check_replaceable(backup);
  std::filesystem::copy_file(path, backup, std::filesystem::copy_options::overwrite_existing);
  return backup;
}

void guard_against_losses(const Bundle& bundle, const std::string& path) {
  std::vector<std::string> losses;
  try {
    losses = losses_from(open_bundle(path), bundle);
  } catch (const Error&) {
    return;  // Nothing usable is there.
  }
  if (losses.empty()) return;
  complain(formatted("{} loses {}. The old one is kept as {}.", path, joined(losses, ", and "),
                     keep_as_old(path)));
}

void write_bundle(const Bundle& bundle, const std::string& path, const Request& request) {
  const std::string bytes = encode(bundle);
  // One that could not be opened again is of no use.
  open_workload(Resource::in_memory(bytes));
  guard_against_losses(bundle, path);
  cache::overwrite_file(path, bytes);
  if (!request.json) print("wrote {} ({}): {}\n", path, size_text(std::ssize(bytes)), summary_text(bundle));
}

}  // namespace

std::string name_with_place(const Need& need) {
  return formatted("{}: the {}kernel {} for sm_{}", need.place, need.is_general ? "general " : "", need.name,
                   need.arch);
}

void check_replaceable(const std::string& path, std::string_view opening, std::string_view kind) {
  const auto status = cache::status_of(path);
  const cache::Path folder = std::filesystem::absolute(cache::follow_links(path)).parent_path();
  if (access(folder.c_str(), W_OK) != 0) {
    fail(ErrorCode::io, "cannot write {}: {}", path, std::strerror(errno));
  }
  if (!status) return;
  const bool is_regular = S_ISREG(status->mode);
  if (is_regular && opening.starts_with(cache::File(path, O_RDONLY).read(opening.size()))) {
    return;
  }
  fail(ErrorCode::io, "{} is not {}, and was left as it is. Name another file, or remove it.", path, kind);
}

bool writes_bundle(const Request& request, const Inputs& inputs) {
  const bool has_flags = !request.archs.empty() || !request.options.empty() || !request.variables.empty();
  const bool rebuilds = request.inputs.size() == 1 && !inputs.bundles.empty() && !has_flags;
  return !request.check && (!request.output.empty() || rebuilds);
}

void write_prewarmed_bundle(const Request& request, const Inputs& inputs, const Needs& needs,
                            const Tunings& tunings, KernelCache& cache) {
  if (!request.output.empty()) {
    return write_bundle(bundle_for(inputs, needs, tunings, cache), request.output, request);
  }
  if (!writes_bundle(request, inputs)) return;
  const Bundle& old = inputs.bundles.front();
  const Bundle rebuilt = bundle_for(inputs, needs, tunings, cache);
  if (std::ranges::equal(rebuilt.entries, old.entries, is_same_entry)) return;
  // For going back to the release that built it.
  const std::string backup = keep_as_old(old.name);
  write_bundle(rebuilt, old.name, request);
  if (!request.json) print("kept the old one as {}\n", backup);
  const auto oldest_major = [](const Bundle& bundle) {
    int major = cuda::kAnyMajor;
    for (const cache::Entry& entry : bundle.entries) {
      if (!entry.id.is_tuning()) major = std::min(major, entry.id.variant);
    }
    return major;
  };
  if (oldest_major(rebuilt) != oldest_major(old)) {
    complain(formatted(
        "the old bundle was from NVRTC {}, and the new one is from {}. A driver loads only those up to its "
        "own major version; KILN_NVRTC chooses.",
        joined(old.compilers, " and "), joined(rebuilt.compilers, " and ")));
  }
}

int cache_export(const Request& request) {
  check_replaceable(request.output);
  const auto cache = cache_for_compiler(request.settings, cache::Purpose::serving);
  if (const auto problem = why_untuned(Tunings(*cache))) complain(*problem);
  const Bundle bundle =
      request.inputs.empty() ? export_all(request, *cache) : export_workload(request, *cache);
  if (bundle.entries.empty()) {
    fail(ErrorCode::io, "{} has no kernels to export. Run 'kiln prewarm' first.", cache->store().paths());
  }
  write_bundle(bundle, request.output, request);
  if (request.json) report_json(summary_of(bundle, request.output));
  return 0;
}

int cache_import(const Request& request) {
  const Bundle bundle = open_bundle(request.inputs.front());
  const cache::Folder folder = folder_to_change(request);
  const Int limit = cache_places(request.settings).limit;
  Int bytes = 0;
  for (const cache::Entry& entry : bundle.entries) bytes += std::ssize(encode(entry));
  if (bytes > limit) {
    fail(ErrorCode::limit, "the bundle's kernels take {}, and the cache's limit is {}", size_text(bytes),
         size_text(limit));
  }
  if (const auto problem = why_stale(bundle)) complain(*problem);
  if (const auto problem = why_untuned(bundle)) complain(*problem);
  Int added = 0;
  for (const cache::Entry& entry : bundle.entries) {
    folder.mark_prewarmed(entry.id);
    const auto there = folder.read(entry.id, cache::Touch::yes).entry;
    if (there &&
        (is_same_entry(*there, entry) || is_older_compiler(compiler_of(entry), compiler_of(*there)))) {
      continue;
    }
    folder.write(entry);
    ++added;
  }
  cache::update_index(folder, cache::prune(folder, {limit}).left);
  Json summary = summary_of(bundle, bundle.name);
  summary.update({{"added", added}, {"folder", folder.root().native()}});
  request.json ? report_json(summary)
               : print("added {} to {}, of {}\n", added, folder.root().native(), summary_text(bundle));
  return 0;
}

}  // namespace kiln::cli
