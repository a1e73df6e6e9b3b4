// Runtime's members that compile or load a whole workload ahead of its calls.
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/compile/tuning.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/needs.hpp"
#include "runtime/workload/separators.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

using detail::RuntimeState;

[[noreturn]] void throw_all(const std::vector<Error>& problems) {
  constexpr std::size_t kShown = 5;
  std::string message;
  for (const Error& problem : std::span(problems).first(std::min(problems.size(), kShown))) {
    message += formatted("{}{}", message.empty() ? "" : "\n", problem.what());
  }
  if (problems.size() > kShown) message += formatted("\nand {} more", problems.size() - kShown);
  throw Error(problems.front().code(), message, problems.front().log());
}

// With a context the kernels are loaded into that, and without one they are put on disk.
class Warmup {
 public:
  Warmup(RuntimeState& state, const Resource& workload, cuda::Context* context)
      : state_(state), workload_(open_workload(workload).workload), context_(context) {
    for (Op& op : workload_) {
      op.user_code = state.user_code_with(op.user_code);
      if (!state.resolver.forbids_dependent_launch()) continue;
      Json fields = Json::parse(op.json);
      set_member(fields, "options", "dependent_launch", false);
      op.json = one_line(fields);
    }
    check_size(workload_);
    for (const std::string& warning : separator_warnings(workload_)) state.kernels.log().warn(warning);
  }

  void run() const {
    const std::atomic<bool>& is_stopping = state_.background.is_stopping();
    const Target target = target_for(context_ != nullptr ? context_->arch() : state_.arch);
    // Any card's, since to learn this one's model would start the driver.
    const Tunings tunings(state_.kernels);
    Needs needs = needs_of(workload_, {&target, 1}, tunings.winners(), library_threads(), &is_stopping);
    std::vector<std::optional<Error>> failures(needs.kernels.size());
    in_parallel(std::ssize(needs.kernels), library_threads(), [&](Int i) {
      try {
        if (!is_stopping) within([&] { return needs.kernels[i].place; }, [&] { provide(needs.kernels[i]); });
      } catch (const Error& error) {
        failures[i] = error;
      }
    });
    if (is_stopping) fail(ErrorCode::argument, "the runtime was destroyed before the workload was ready");
    if (context_ == nullptr) state_.kernels.store().close();
    // Calls that fell back may now find better kernels.
    if (state_.fallbacks > 0) state_.calls.clear();
    report(std::move(needs), failures);
  }

  // Nobody need ever look at the future.
  void run_and_warn() const {
    try {
      run();
    } catch (const Error& error) {
      if (!state_.background.is_stopping()) state_.kernels.log().warn(error.what());
      throw;
    }
  }

 private:
  // `failures` has an item for each kernel.
  void report(Needs needs, const std::vector<std::optional<Error>>& failures) const {
    Int unprotected = 0;
    for (std::size_t i = 0; i < failures.size(); ++i) {
      if (!failures[i]) continue;
      // A cache that was filled by running the workload has no general kernels, and serves it all the same.
      if (context_ != nullptr && needs.kernels[i].is_general &&
          failures[i]->code() == ErrorCode::no_compiler) {
        ++unprotected;
      } else {
        needs.problems.push_back(*failures[i]);
      }
    }
    if (unprotected > 0) {
      state_.kernels.log().warn(
          formatted("{} general kernels are not cached, so a call that the workload does not foresee may "
                    "fail. 'kiln prewarm' builds them.",
                    unprotected));
    }
    if (!needs.problems.empty()) throw_all(needs.problems);
  }

  void provide(const Need& need) const {
    KernelCache& cache = state_.kernels;
    const Int compiled = cache.counters().compiled;
    const KernelCache::Entry entry = context_ == nullptr
                                         ? cache.get_up_to_date(need.name, need.source, need.arch, need.call)
                                         : cache.get(need.name, need.source, need.arch, need.call);
    if (cache.counters().compiled > compiled) Background::stop_before_present_statics();
    if (context_ == nullptr) return cache.keep(*entry);
    const cuda::ContextScope scope(*context_);
    context_->load(entry->id.key, entry->object, need.name, 0);
  }

  RuntimeState& state_;
  Workload workload_;
  cuda::Context* context_;
};

cuda::Context* current_context(RuntimeState& state) { return &state.enter({}).context(); }

std::shared_future<void> start(RuntimeState& state, Warmup warmup) {
  return state.background.start([warmup = std::move(warmup)] { warmup.run_and_warn(); });
}

}  // namespace

void Runtime::prewarm(const Resource& workload) { Warmup(*state_, workload, nullptr).run(); }
void Runtime::preload(const Resource& workload) { Warmup(*state_, workload, current_context(*state_)).run(); }

std::shared_future<void> Runtime::prewarm_in_background(const Resource& workload) {
  return start(*state_, {*state_, workload, nullptr});
}

std::shared_future<void> Runtime::preload_in_background(const Resource& workload) {
  return start(*state_, {*state_, workload, current_context(*state_)});
}

}  // namespace kiln
