#include "runtime/dispatch/resolver.hpp"

#include "runtime/core/fail.hpp"
#include "runtime/core/spelling.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/dispatch/misses.hpp"
#include "runtime/workload/essence.hpp"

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
      may_fall_back_(!cuda::switch_or_environment(settings.no_fallback, "KILN_NO_FALLBACK")),
      adds_line_info_(cuda::switch_or_environment(false, "KILN_LINE_INFO")),
      forbids_dependent_launch_(cuda::switch_or_environment(false, "KILN_NO_DEPENDENT_LAUNCH")),
      winners_(cache) {
  if (cuda::switch_or_environment(settings.strict, "KILN_STRICT")) cache.forbid_compiling();
  const std::string path = cuda::setting_or_environment(settings.record, "KILN_RECORD");
  if (!path.empty()) {
    recorder_.emplace(path, [&cache](const std::string& warning) { cache.log().warn(warning); });
  }
}

Resolved Resolver::resolve(Signature signature, const Target& target, const std::string& card) {
  const int arch = target.arch;
  signature.options.dependent_launch &= !forbids_dependent_launch_;
  const bool has_line_info = signature.options.line_info;
  signature.options.line_info |= adds_line_info_;
  Resolved best = {plan(signature, target, winners_.on(card))};
  const Signature call = essence_of(signature, best.plan.program.needed_values());
  if (recorder_) {
    Signature as_made = call;
    as_made.options.line_info = has_line_info;
    recorder_->add(as_made);
  }

  // Worked out once, and before the call's own kernels are in the cache.
  std::string explanation;
  const auto explain = [&] {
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
    fetch(best, call, arch, explain);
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

void Resolver::fetch(Resolved& resolved, const Signature& call, int arch,
                     const KernelCache::Explain& explain) {
  for (const Kernel* kernel : resolved.plan.kernels()) {
    resolved.entries.push_back(cache_.get(kernel->name, render(*kernel), arch, call, explain));
  }
}

// A server may see thousands of shapes that all lack one kernel.
bool Resolver::is_first_fallback(const Signature& call, const std::string& miss) {
  const std::scoped_lock lock(mutex_);
  return fallbacks_.insert(std::hash<std::string>()(call.program + miss)).second;
}

}  // namespace kiln
