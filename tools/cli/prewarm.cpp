#include <ranges>

#include "runtime/core/fail.hpp"
#include "runtime/core/parallel.hpp"
#include "runtime/dispatch/staleness.hpp"
#include "runtime/dispatch/templates.hpp"
#include "tools/cli/bundles.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/workers.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

struct Job {
  enum class State : std::uint8_t { missing, cached, compiled, failed };

  const Need& need;
  std::string key;
  State state = State::missing;
  std::string problem = {};
};

using State = Job::State;

// What a worker says of a kernel. Anything else is an error.
constexpr std::string_view kCompiled = "compiled";
constexpr std::string_view kCached = "cached";

std::string obtain(const Need& need, KernelCache& cache) {
  try {
    const Int before = cache.counters().compiled;
    cache.get(need.name, need.source, need.arch, need.call);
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
    complain(formatted("cannot write to the cache ({})", error.what()));
  } catch (const Error& error) {
    complain(error.what());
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

void compile_missing(std::vector<Job>& jobs, KernelCache& cache, int processes) {
  const std::vector<Job*> missing = missing_in_order(jobs);
  if (missing.empty() || !can_compile(cache)) return;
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
      std::ssize(missing), processes, [&](Int number) { return obtain(missing[number]->need, cache); },
      report);
}

// Success means that the kernel is in the folder, where another process will find it.
void check_stored(std::vector<Job>& jobs, KernelCache& cache) {
  cache::Store& store = cache.store();
  store.close_after_others();
  for (Job& job : jobs) {
    if (job.state != State::cached && job.state != State::compiled) continue;
    const auto entry = cache.find_on_disk(job.key).entry;
    if (entry && store.folder() && store.folder()->read(entry->id).entry) continue;
    job.state = State::failed;
    job.problem = "is not in the cache's folder";
    if (entry || !store.folder()) continue;
    job.problem += formatted(", which is full or whose limit of {} is too small", size_text(store.limit()));
  }
}

void check_bundles(const std::vector<cache::Bundle>& bundles, std::vector<Job>& jobs,
                   std::vector<Error>& problems) {
  for (const cache::Bundle& bundle : bundles) {
    if (const auto problem = why_stale(bundle)) problems.emplace_back(ErrorCode::io, *problem);
    for (Job& job : jobs) {
      if (bundle.has_key(job.key)) job.state = State::cached;
    }
  }
}

// Returns how many there are.
Int list_problems(const Needs& needs, const std::vector<Job>& jobs, const Request& request) {
  constexpr Int kMostShown = 20;
  Int count = 0;
  for (const Error& problem : needs.problems) complain(problem.what());
  for (const Job& job : jobs) {
    if (job.state != State::failed && (job.state != State::missing || is_interrupted())) continue;
    if (++count > kMostShown && !request.check) continue;
    complain(formatted("{} {}", name_with_place(job.need),
                       job.state == State::failed ? job.problem : "is missing"));
  }
  if (count > kMostShown && !request.check) complain(formatted("and {} more", count - kMostShown));
  return count + std::ssize(needs.problems);
}

}  // namespace

int prewarm(const Request& request) {
  const auto start = std::chrono::steady_clock::now();
  const Inputs inputs = read_inputs(request);
  const Workshop workshop(request, inputs,
                          request.check ? cache::Purpose::serving : cache::Purpose::prewarming);
  KernelCache& cache = *workshop.cache;
  if (!request.output.empty()) check_replaceable(request.output);
  if (!request.output.empty() && inputs.workload.empty()) {
    fail(ErrorCode::argument, "the workload has no ops to bundle");
  }

  const int processes = request.jobs > 0 ? request.jobs : core_count();
  Needs needs = [&] {
    const Progress progress("planning");
    return needs_of(inputs.workload, workshop.targets, std::min(processes, core_count()), &is_interrupted());
  }();
  // What this machine has cached says nothing of what a bundle will bring to another.
  const bool checks_bundles = request.check && !inputs.bundles.empty();
  std::vector<Job> jobs;
  jobs.reserve(needs.kernels.size());
  for (const Need& need : needs.kernels) jobs.emplace_back(need, cache.key_of(need.source, need.arch));
  if (checks_bundles) {
    check_bundles(inputs.bundles, jobs, needs.problems);
  } else {
    for (Job& job : jobs) {
      if (cache.find_on_disk(job.key, workshop.purpose).entry) job.state = State::cached;
    }
  }
  if (!request.check) {
    compile_missing(jobs, cache, processes);
    check_stored(jobs, cache);
  }

  const Int failed = list_problems(needs, jobs, request);
  const Int compiled = std::ranges::count(jobs, State::compiled, &Job::state);
  const Int cached = std::ranges::count(jobs, State::cached, &Job::state);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (request.json) {
    print_json({{"compiled", compiled}, {"cached", cached}, {"failed", failed}});
  } else {
    print("{} compiled, {} cached, {} {} in {} ({:.1f} s)\n", compiled, cached, failed,
          request.check ? "missing" : "failed", checks_bundles ? "the bundle" : cache.store().paths(),
          time.count());
  }
  if (is_interrupted()) {
    complain("interrupted. What is done is kept, and the same command does the rest.");
    end_as_interrupted();
  }
  if (failed > 0) return 1;
  if (!request.check) write_prewarmed_bundle(request, inputs, needs.kernels, cache);
  return 0;
}

}  // namespace kiln::cli
