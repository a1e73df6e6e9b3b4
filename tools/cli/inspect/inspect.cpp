#include "base/fail.hpp"
#include "base/hash.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/plan/candidates.hpp"
#include "tools/cli/inspect/code.hpp"
#include "tools/cli/inspect/page.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

class CodePrinter {
 public:
  /// Each text once.
  void print_next(const std::string& code) {
    if (!printed_.insert(code).second) return;
    print("{}{}", printed_.size() > 1 ? "\n// ======== next kernel ========\n\n" : "", code);
  }

 private:
  std::set<std::string> printed_;
};

// Under the name of the form that is asked for, if any.
std::optional<std::pair<std::string, std::string>> code_of(const cache::Entry& entry, KernelCache& cache,
                                                           const Request& request) {
  if (request.source) return {{"source", source_of(entry)}};
  if (request.ptx) return {{"ptx", ptx_of(entry, cache)}};
  if (request.sass) return {{"sass", sass_of(entry)}};
  return std::nullopt;
}

void present(const Report& report, KernelCache& cache, const Request& request, const std::string& title) {
  Json json = report.json();
  if (!request.save_folder.empty()) {
    for (const auto& [key, entry] : report.entries()) save_sources(*entry, request.save_folder);
  }
  if (!request.html.empty()) {
    write_page(report, cache, title, request.html);
    if (!request.json) return print("wrote {}: {} kernels\n", request.html, report.entries().size());
  }
  std::map<std::string, std::optional<std::pair<std::string, std::string>>> codes;
  for (const auto& [key, entry] : report.entries()) codes[key] = code_of(*entry, cache, request);
  CodePrinter printer;
  for (Json& kernel : json["kernels"]) {
    const auto& code = codes.at(kernel["key"]);
    if (code && request.json) kernel[code->first] = code->second;
    if (code && !request.json) printer.print_next(code->second);
  }
  if (request.json) return report_json(std::move(json));
  if (!request.source && !request.ptx && !request.sass) print_report(json);
}

// The source alone needs no compiler.
void print_sources(const Inputs& inputs, const Workshop& workshop) {
  const Winners winners = Tunings(*workshop.cache).winners(workshop.card);
  CodePrinter printer;
  expand(inputs.workload, [&](const Signature& signature) {
    for (const Target& target : workshop.targets) {
      const Plan planned = plan(signature, target, winners);
      for (const Kernel* kernel : planned.kernels()) printer.print_next(standalone(render(*kernel)));
    }
  });
}

// Calls that have the same options, and whose steps are of the same classes and get the same kernels untuned.
struct CallClass {
  Signature last;  // As in `kiln tune`, it stands for the class.
  std::string place;
  Int count = 0;
};

// A recording or a sweep may have millions of calls. The classes come in the order of their first ones.
std::vector<CallClass> classes_in(const Workload& workload, const std::vector<Target>& targets) {
  std::vector<CallClass> classes;
  std::map<std::string, std::size_t> numbers;
  for (const Op& op : workload) {
    expand({op}, [&](const Signature& signature) {
      std::string key = op_of({.program = {}, .options = signature.options});
      for (const Target& target : targets) {
        const Program program = program_for(signature, target);
        for (const Step& step : program.steps) {
          const StepCandidates listed(program, step, target, signature.options);
          key += listed.shape_class();
          for (const Launch& launch : listed.usual().front().launches) key += checksum(render(launch.kernel));
        }
      }
      const std::size_t number = numbers.try_emplace(key, classes.size()).first->second;
      classes.resize(numbers.size());
      classes[number] = {signature, op.place, classes[number].count + 1};
    });
  }
  return classes;
}

void inspect_calls(const Request& request) {
  // Everything is lowered first, so that a bad program is found before anything is compiled.
  const Inputs inputs = read_inputs(request);
  expand(inputs.workload, lower);
  const Workshop workshop(request, inputs);
  for (const cache::Bundle& bundle : inputs.bundles) {
    if (const auto problem = why_stale(bundle)) {
      complain(*problem + " What follows is what this release runs.");
    }
  }
  if (request.source && !request.json && request.save_folder.empty()) return print_sources(inputs, workshop);
  Report report(*workshop.cache, workshop.card);
  for (const CallClass& calls : classes_in(inputs.workload, workshop.targets)) {
    for (const Target& target : workshop.targets) {
      within([&] { return calls.place; }, [&] { report.add(calls.last, target, calls.count); });
    }
  }
  present(report, *workshop.cache, request, joined(request.inputs, " "));
}

void add_by_key(Report& report, const std::string& key, KernelCache& cache) {
  const auto entry = cache.store().find(key, {cache::kTuningVariant, cuda::kAnyMajor}).entry;
  if (!entry) fail(ErrorCode::io, "no intact kernel has the key {} in {}", key, cache.store().paths());
  if (!entry->id.is_tuning()) return report.add(std::make_shared<cache::Entry>(*entry));
  const auto description = cache::Description::from_json(entry->description);
  report.add(Sweep({description.call})[0], parse_target(description.arch));
}

// With no key, all of it.
void inspect_cache(const Request& request) {
  if (!request.options.empty() || !request.variables.empty()) {
    throw UsageError("--option and --for apply to a program or a workload, and not to what is cached");
  }
  const auto cache = cache_for_compiler(request.settings, cache::Purpose::serving);
  add_bundles(request.settings, cache->store());
  Report report(*cache, {});
  if (!request.inputs.empty()) {
    add_by_key(report, request.inputs.front(), *cache);
    return present(report, *cache, request, request.inputs.front());
  }
  const std::vector<Target> targets = named_targets(request.archs);
  for (const auto& [id, description] : cache->store().list()) {
    if (report.entries().contains(id.key)) continue;
    if (!targets.empty() && std::ranges::count(targets, description.arch, &Target::name) == 0) continue;
    // It may have been evicted meanwhile.
    if (const auto entry = cache->store().find(id.key, {cuda::kOldestMajor, cuda::kAnyMajor}).entry) {
      report.add(std::make_shared<cache::Entry>(*entry));
    }
  }
  if (report.entries().empty()) fail(ErrorCode::io, "{} has no kernels to show", cache->store().paths());
  present(report, *cache, request, cache->store().paths());
}

}  // namespace

int inspect(const Request& request) {
  if (request.inputs.empty() && request.html.empty()) {
    throw UsageError(
        "name a program, a workload or a key; with --html FILE, none stands for the whole cache");
  }
  if (!request.html.empty()) check_page_is_replaceable(request.html);
  const bool is_key = request.inputs.size() == 1 && is_digest(request.inputs.front());
  is_key || request.inputs.empty() ? inspect_cache(request) : inspect_calls(request);
  return 0;
}

}  // namespace kiln::cli
