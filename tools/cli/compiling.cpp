#include "tools/cli/compiling.hpp"

#include <ranges>

#include "runtime/compile/templates.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/workers.hpp"

namespace kiln::cli {
namespace {

using Job = Compiling::Job;
using State = Compiling::State;

// What a worker says of a kernel. Anything else is an error.
constexpr std::string_view kCompiled = "compiled";
constexpr std::string_view kCached = "cached";

std::string obtain(const Need& need, KernelCache& cache) {
  try {
    const Int before = cache.counters().compiled;
    cache.get_up_to_date(need.name, need.source, need.arch, need.call);
    return std::string(cache.counters().compiled > before ? kCompiled : kCached);
  } catch (const Error& error) {
    return error.log().empty() ? error.what() : error.what() + ("\n" + error.log());
  }
}

// What would fail every kernel alike is said once.
bool can_compile(KernelCache& cache) {
  try {
    cache.compiler();
    cache.store().needed_folder().now();  // It takes a write.
    return true;
  } catch (const std::system_error& error) {
    report_error(formatted("cannot write to the cache ({})", error.what()));
  } catch (const Error& error) {
    report_error(error.what());
  }
  return false;
}

// The slowest first, so that the workers end together. The length of a kernel's templates stands for its
// time.
std::vector<Job*> missing_in_order(std::vector<Job>& jobs) {
  std::multimap<std::size_t, Job*, std::greater<>> by_length;
  for (Job& job : jobs) {
    if (job.state != State::missing) continue;
    std::size_t length = 0;
    for (const cuda::Header& header : included_templates(job.need.source)) length += header.text.size();
    by_length.emplace(length, &job);
  }
  const auto ordered = std::views::values(by_length);
  return {ordered.begin(), ordered.end()};
}

}  // namespace

Compiling::Compiling(const std::vector<Need>& needs, KernelCache& cache) : cache_(cache) {
  jobs_.reserve(needs.size());
  for (const Need& need : needs) jobs_.emplace_back(need, cache.key_of(need.source, need.arch));
}

void Compiling::look_in(const cache::Bundle& bundle) {
  for (Job& job : jobs_) {
    if (bundle.has_key(job.key)) job.state = State::cached;
  }
}

void Compiling::look_in_cache(cache::Purpose purpose) {
  for (Job& job : jobs_) {
    const auto entry = cache_.find_on_disk(job.key, purpose).entry;
    if (entry && (purpose == cache::Purpose::serving || !cache_.is_outdated(*entry))) {
      job.state = State::cached;
    }
  }
}

void Compiling::compile_missing(int processes) {
  const std::vector<Job*> missing = missing_in_order(jobs_);
  if (missing.empty() || !can_compile(cache_)) return;
  Progress progress("compiling", std::ssize(missing));
  const auto report = [&](Int number, const Outcome& outcome) {
    Job& job = *missing[number];
    if (outcome.text == kCompiled || outcome.text == kCached) {
      job.state = outcome.text == kCompiled ? State::compiled : State::cached;
    } else if (!is_interrupted()) {
      job.state = State::failed;
      job.problem = outcome.has_returned ? "failed: " + outcome.text : "ended its worker: " + outcome.text;
    }
    progress.advance();
  };
  run_in_workers(
      std::ssize(missing), processes, [&](Int number) { return obtain(missing[number]->need, cache_); },
      report);
}

void Compiling::check_stored() {
  cache::Store& store = cache_.store();
  store.close_after_others();
  for (Job& job : jobs_) {
    if (job.state != State::cached && job.state != State::compiled) continue;
    const auto entry = cache_.find_on_disk(job.key).entry;
    if (entry && store.folder() && store.folder()->read(entry->id).entry) continue;
    job.state = State::failed;
    job.problem = "is not in the cache's folder";
    if (entry || !store.folder()) continue;
    job.problem += formatted(", which is full or whose limit of {} is too small", size_text(store.limit()));
  }
}

}  // namespace kiln::cli
