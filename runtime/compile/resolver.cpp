#include "runtime/compile/resolver.hpp"

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "base/spelling.hpp"
#include "runtime/compile/misses.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/workload/canonical.hpp"

namespace kiln {
namespace {

std::string quoted(const std::string& program) {
  constexpr std::size_t kLongest = 200;
  std::string text = shortened(program, kLongest);
  std::ranges::replace(text, '\n', ' ');
  return "'" + text + "'";
}

std::string names_in(const Plan& plan) {
  std::vector<std::string_view> names;
  for (const Kernel* kernel : plan.kernels()) names.push_back(kernel->name);
  return joined(names, ", ");
}

}  // namespace

Resolver::Resolver(const Settings& settings, KernelCache& cache)
    : cache_(cache),
      may_fall_back_(!environment::no_fallback(settings.no_fallback)),
      adds_line_info_(environment::line_info()),
      forbids_dependent_launch_(environment::no_dependent_launch()),
      winners_(cache) {
  if (environment::strict(settings.strict)) cache.forbid_compiling();
  const std::string path = environment::record(settings.record);
  if (!path.empty()) {
    recorder_.emplace(path, [&cache](const std::string& warning) { cache.log().warn(warning); });
  }
}

Resolved Resolver::resolve(Signature signature, const Target& target, const std::string& card, Role role) {
  const int arch = target.arch;
  signature.options.dependent_launch &= !forbids_dependent_launch_;
  const bool has_line_info = signature.options.line_info;
  signature.options.line_info |= adds_line_info_;
  Planning planning(signature, target);
  const Winners winners = winners_.of(planning.classes(), card);
  Resolved best = {std::move(planning).finish(winners)};
  const Signature call = canonical_signature(signature, best.plan.program.needed_values());
  if (recorder_ && role == Role::call) {
    Signature as_made = call;
    as_made.options.line_info = has_line_info;
    recorder_->add(as_made);
  }

  // Worked out once, and before the call's own kernels are in the cache.
  std::string explanation;
  std::mutex explaining;
  const auto explain = [&] {
    const std::scoped_lock lock(explaining);
    if (explanation.empty()) {
      const bool is_partition = target.cluster_limit < Target::kLargestCluster;
      explanation =
          formatted("In {}, {}.", quoted(call.program),
                    is_partition ? "the context has too few SMs for the clusters of the usual kernels"
                                 : explain_miss(call, arch, cache_));
    }
    return explanation;
  };
  try {
    const auto compiled = cache_.counters().compiled;
    fetch(best, call, arch, explain);
    if (cache_.counters().compiled > compiled) warn_of_stale_tunings(call.program);
    return best;
  } catch (const Error& miss) {
    if (miss.code() != ErrorCode::no_compiler) throw;
    const auto is_cached = [&](const Kernel& kernel) { return cache_.has(render(kernel), arch); };
    auto other = may_fall_back_ ? plan_fallback(signature, target, is_cached) : std::nullopt;
    if (!other) fail(miss.code(), "{}\n{}", miss.what(), explain());

    Resolved fallback = {.plan = std::move(*other), .is_fallback = true};
    fetch(fallback, call, arch, explain);
    const std::string wanted = names_in(best.plan);
    const bool is_first = is_first_fallback(call, wanted);
    if (is_first || cache_.log().takes_notes()) {
      cache_.log().write(
          is_first ? LogLevel::warning : LogLevel::info,
          formatted("a call falls back, since Kiln may not or cannot compile {}. {}", wanted, explain()));
    }
    return fallback;
  }
}

void Resolver::record(Signature signature, const SizeRanges& ranges) {
  if (!recorder_) return;
  signature.options.dependent_launch &= !forbids_dependent_launch_;
  recorder_->add(canonical_sweep(signature, ranges), ranges);
}

// Threads are started only for kernels that have to be compiled.
void Resolver::fetch(Resolved& resolved, const Signature& call, int arch,
                     const KernelCache::Explain& explain) {
  const std::vector<const Kernel*> kernels = resolved.plan.kernels();
  std::vector<std::pair<std::size_t, std::string>> missing;
  resolved.entries.resize(kernels.size());
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::string source = render(*kernels[i]);
    resolved.entries[i] = cache_.get_if_cached(kernels[i]->name, source, arch);
    if (!resolved.entries[i]) missing.emplace_back(i, std::move(source));
  }
  // A model repeats its kernels in each layer, and a thread that waited for another's would be idle.
  std::set<std::string_view> seen;
  std::vector<const std::pair<std::size_t, std::string>*> order;
  for (const auto& item : missing) {
    if (seen.insert(item.second).second) order.push_back(&item);
  }
  const auto get = [&](const std::pair<std::size_t, std::string>& item) {
    resolved.entries[item.first] = cache_.get(kernels[item.first]->name, item.second, arch, call, explain);
  };
  in_parallel(std::ssize(order), cache_.is_strict() ? 1 : core_count(), [&](Int i) { get(*order[i]); });
  for (const auto& item : missing) {
    if (!resolved.entries[item.first]) get(item);
  }
}

// After an upgrade every program compiles, and beside that the search is cheap. Bundles were checked at the
// start.
void Resolver::warn_of_stale_tunings(const std::string& program) {
  std::unique_lock lock(mutex_);
  if (!tunings_) {
    std::vector<cache::Entry> entries = cache_.store().tunings();
    entries.erase(entries.begin(), entries.begin() + std::ssize(tunings_in(cache_.store().bundles())));
    tunings_.emplace(entries, cache_.object_format());
  }
  if (!searched_.insert(std::hash<std::string>()(program)).second) return;
  lock.unlock();
  if (const auto warning = why_untuned(*tunings_, excerpt_of(program))) cache_.log().warn(*warning);
}

// A server may see thousands of shapes that all lack one kernel.
bool Resolver::is_first_fallback(const Signature& call, const std::string& miss) {
  const std::scoped_lock lock(mutex_);
  return fallbacks_.insert(std::hash<std::string>()(call.program + miss)).second;
}

}  // namespace kiln
