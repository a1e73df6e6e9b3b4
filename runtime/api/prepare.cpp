// Runtime's members that make operations.
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/api/signature.hpp"

namespace kiln {
namespace {

using detail::OperationState;

// Sizes that need different kernels come up early, so that those compile side by side. It is a prime above
// kMostSizes, so stepping by it reaches every size.
constexpr Int kScatteringStep = 2'654'435'761;

// What the sizes that threads have planned come to.
struct Findings {
  std::mutex mutex;
  Int most_workspace_bytes = 0;
  bool has_fallback = false;
  std::optional<Error> error;
};

}  // namespace

Operation Runtime::prepare(const Signature& signature) { return prepare(signature, Stream()); }

Operation Runtime::prepare(const Signature& signature, const Stream& stream) {
  const cuda::ContextScope scope = state_->enter(stream);
  Executable executable = state_->load(signature, scope.context());
  if (executable.is_fallback()) ++state_->fallbacks;
  const Int workspace_bytes = executable.workspace_bytes();
  return Operation(std::make_shared<OperationState>(std::move(executable), workspace_bytes,
                                                    state_->account_in(scope.context())));
}

Operation Runtime::prepare(std::string_view program, const Arguments& arguments, const Options& options) {
  return prepare(signature_of(program, arguments, options));
}

Operation Runtime::prepare_ranges(const Signature& signature, const SizeRanges& ranges,
                                  const Stream& stream) {
  if (ranges.empty()) return prepare(signature, stream);
  const cuda::ContextScope scope = state_->enter(stream);
  cuda::Context& context = scope.context();
  Signature whole = signature;
  whole.user_code = state_->user_code_with(signature.user_code);
  auto ranged = std::make_unique<OperationState::Ranged>(Sizes(whole, ranges));
  const Sizes& sizes = ranged->sizes;

  Findings findings;
  std::atomic<bool> has_failed = false;
  in_parallel(sizes.count(), library_threads(), [&](Int turn) {
    if (has_failed) return;
    const Int number = turn * kScatteringStep % sizes.count();
    try {
      const cuda::ContextScope own_scope(context);
      Executable executable =
          within([&] { return "with " + sizes.text_of(number); },
                 [&] { return state_->load(sizes[number], context, Resolver::Role::one_size); });
      std::unique_lock lock(findings.mutex);
      findings.most_workspace_bytes = std::max(findings.most_workspace_bytes, executable.workspace_bytes());
      findings.has_fallback |= executable.is_fallback();
      lock.unlock();
      ranged->table.set(number, std::move(executable));
    } catch (const Error& error) {
      if (!has_failed.exchange(true)) findings.error = error;
    }
  });
  // As a call is, even if it fails for want of a kernel.
  if (!findings.error || findings.error->code() == ErrorCode::no_compiler) {
    state_->resolver.record(sizes[sizes.count() - 1], ranges);
  }
  if (findings.error) throw Error(*findings.error);
  if (findings.has_fallback) ++state_->fallbacks;
  Executable last = *ranged->table.get(sizes.count() - 1);
  return Operation(std::make_shared<OperationState>(std::move(last), findings.most_workspace_bytes,
                                                    state_->account_in(context), std::move(ranged)));
}

}  // namespace kiln
