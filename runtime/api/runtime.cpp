#include "kiln/runtime.hpp"

#include "base/byte_limit.hpp"
#include "base/environment.hpp"
#include "base/fail.hpp"
#include "cache/prune.hpp"
#include "runtime/api/expr_node.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/cuda/heap.hpp"
#include "runtime/dispatch/faults.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/lowering/object.hpp"

namespace kiln {

using cuda::ContextScope;
using detail::RuntimeState;

namespace {

using detail::TensorState;

int find_arch(const cuda::Driver& driver, const Settings& settings) {
  if (!environment::fork_safe(settings.fork_safe)) driver.start();
  return driver.arch_without_starting(settings.device);
}

void check_host_buffer(const void* host, std::size_t bytes, const Tensor& tensor) {
  const auto needed = static_cast<std::size_t>(tensor.size() * size_of(tensor.dtype()));
  if (bytes != needed) {
    fail(ErrorCode::argument, "{} takes {} bytes, but the host buffer has {}",
         to_string(tensor.dtype(), tensor.shape()), needed, bytes);
  }
  if (host == nullptr && bytes > 0) fail(ErrorCode::argument, "the host buffer is a null pointer");
}

}  // namespace

RuntimeState::RuntimeState(const Settings& settings)
    : driver(cuda::Driver::load_without_starting(settings.driver)),
      ordinal(settings.device),
      arch(find_arch(driver, settings)),
      memory_limit(environment::memory_limit(settings.memory_limit).value_or(kNoLimit)),
      allocator(settings.allocator),
      kernels(settings, driver.object_format, driver.major_version()),
      resolver(settings, kernels),
      calls(environment::call_cache_limit(settings.call_cache_limit).value_or(Int{64} << 20)) {
  add_bundles(settings, kernels.store());
  for (const cache::Bundle& bundle : kernels.store().bundles()) {
    const auto problem = why_unfit(bundle, arch, driver.object_format, driver.major_version());
    if (problem) kernels.log().warn(*problem);
    if (const auto untuned = why_untuned(bundle)) kernels.log().warn(*untuned);
  }
}

// An application may wait for its allocator's memory. No context but these two is known to exist still.
RuntimeState::~RuntimeState() {
  try {
    if (allocator == nullptr || accounts.empty()) return;
    for (cuda::ContextHandle handle : {cuda::context_of(driver, nullptr), primary}) {
      if (handle != nullptr) ContextScope(driver, handle).context().heap().collect({});
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The driver has shut down.
  }
}

ContextScope RuntimeState::enter(const Stream& stream) {
  driver.start();
  if (cuda::Context* context = cuda::Context::of(driver, stream.handle())) return ContextScope(*context);
  // Retained on first need, since a context costs hundreds of megabytes, and never released, like its
  // modules.
  const std::scoped_lock lock(mutex);
  if (primary == nullptr) primary = cuda::primary_context(driver, ordinal);
  return {driver, primary};
}

cuda::StatusWord RuntimeState::status_in(cuda::Context& context) {
  const std::scoped_lock lock(mutex);
  // An operation may be launched in any partition of its context.
  cuda::Context& whole = context.whole();
  const auto found = status_words.find(&whole);
  return found != status_words.end() ? found->second : status_words[&whole] = whole.new_status_word();
}

const std::shared_ptr<cuda::Account>& RuntimeState::account_in(const cuda::Context& context) {
  const std::scoped_lock lock(mutex);
  std::shared_ptr<cuda::Account>& account = accounts[context.device()];
  if (!account) account = std::make_shared<cuda::Account>(memory_limit, allocator);
  return account;
}

std::vector<UserCode> RuntimeState::user_code_with(std::span<const UserCode> own) {
  std::unique_lock lock(mutex);
  std::vector<UserCode> known = user_code;
  lock.unlock();
  for (const UserCode& code : own) add_user_code(known, code);
  return known;
}

Executable RuntimeState::load(Signature signature, cuda::Context& context, Resolver::Role role) {
  signature.user_code = user_code_with(signature.user_code);
  // Only a loaded kernel can be asked about. A cluster's size is given at launch, so the plan for a smaller
  // one mostly has the same kernels.
  for (Target target = target_for(context.arch());;) {
    Executable executable(signature, resolver.resolve(signature, target, context.model(), role), context,
                          status_in(context));
    const std::optional<int> cluster = executable.cluster_too_large();
    if (!cluster) return executable;
    target.cluster_limit = *cluster - 1;
  }
}

CallCache::Entry RuntimeState::find_call(const cuda::Context& context, std::string_view program,
                                         const Arguments& arguments, const Options& options) {
  for (const auto& [name, value] : arguments) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) check_device(context, *tensor, name);
  }
  return calls.find(CallCache::key_of(context, program, arguments, options, generation), arguments);
}

CallCache::Entry RuntimeState::load_call(cuda::Context& context, std::string_view program,
                                         const Arguments& arguments, const Options& options) {
  // First, since another thread may define something meanwhile.
  std::string key = CallCache::key_of(context, program, arguments, options, generation);
  CallCache::Entry executable =
      std::make_shared<Executable>(load(signature_of(program, arguments, options), context));
  calls.add(std::move(key), arguments, executable);
  return executable;
}

Tensor RuntimeState::allocate(const cuda::Context& context, DType dtype, const Dims& shape,
                              const Stream& stream) {
  const Int bytes = element_count(shape) * size_of(dtype);
  const auto block = bytes > 0 ? context.heap().allocate(account_in(context), bytes, stream) : nullptr;
  return TensorState::make(block ? block->address() : 0, dtype, contiguous_layout(shape),
                           {block, block.get(), context.device()});
}

void RuntimeState::launch(const Executable& executable, const ValueAt& values, const Stream& stream) {
  if (executable.is_fallback()) ++fallbacks;
  const cuda::Context& context = executable.context();
  const Int bytes = executable.workspace_bytes();
  const auto workspace = bytes > 0 ? context.heap().allocate(account_in(context), bytes, stream) : nullptr;
  executable.launch(values, workspace ? workspace->address() : 0, stream.handle());
}

// Waiting would ruin a capture, and a captured copy would read the host's buffer again at each replay.
void RuntimeState::refuse_capture(const Stream& stream, std::string_view action) const {
  if (cuda::capturing_graph(driver, stream.handle()) != nullptr) {
    fail(ErrorCode::argument, "cannot {} while the stream is being captured", action);
  }
}

const Tensor& Outputs::at(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Output::name);
  if (found == items_.end()) fail(ErrorCode::name, "the program has no output '{}'", name);
  return found->tensor;
}

Runtime::Runtime(const Settings& settings) : state_(std::make_unique<RuntimeState>(settings)) {}
Runtime::~Runtime() = default;

void Runtime::define(const UserCode& code) {
  const std::scoped_lock lock(state_->mutex);
  if (std::ranges::count(state_->user_code, code) > 0) return;
  if (is_builtin(UserCodeState::of(code).name)) state_->hides_builtin = true;
  add_user_code(state_->user_code, code);
  ++state_->generation;
}

Outputs Runtime::run(std::string_view program, const Arguments& arguments, const Stream& stream,
                     const Options& options) {
  const ContextScope scope = state_->enter(stream);
  cuda::Context& context = scope.context();
  CallCache::Entry executable = state_->find_call(context, program, arguments, options);
  if (!executable) executable = state_->load_call(context, program, arguments, options);
  Outputs outputs;
  std::vector<Value> created;
  for (const auto& output : executable->outputs()) {
    outputs.items_.push_back(
        {output.name, state_->allocate(context, output.dtype, output.layout.shape, stream)});
    created.emplace_back(outputs.items_.back().tensor);
  }
  const auto value_at = [&](std::size_t i) -> const Value& {
    return i < arguments.size() ? arguments[i].value : created[i - arguments.size()];
  };
  state_->launch(*executable, value_at, stream);
  return outputs;
}

Tensor Runtime::eval(const Expr& value, const Stream& stream) {
  const auto [program, arguments] = detail::ExprNode::write_program(value, nullptr, state_->hides_builtin);
  return run(program, arguments, stream).begin()->tensor;
}

void Runtime::assign(const Tensor& target, const Expr& value, const Stream& stream) {
  const auto [program, arguments] = detail::ExprNode::write_program(value, &target, state_->hides_builtin);
  run(program, arguments, stream);
}

Tensor Runtime::empty(DType dtype, const Dims& shape, const Stream& stream) {
  const ContextScope scope = state_->enter(stream);
  return state_->allocate(scope.context(), dtype, shape, stream);
}

std::shared_ptr<void> Runtime::allocate_pinned(std::size_t bytes) {
  const ContextScope scope = state_->enter({});
  const cuda::Driver& driver = state_->driver;
  const cuda::CaptureExemption exemption(driver);
  void* memory = nullptr;
  driver.check(driver.cuMemHostAlloc(&memory, std::max<std::size_t>(bytes, 1), cuda::kPortableHostMemory),
               formatted("pin {} bytes of the host's memory", bytes));
  return {memory, [&context = scope.context().whole()](void* dropped) {
            try {
              const ContextScope home(context);
              const cuda::CaptureExemption freely(context.driver());
              context.driver().cuMemFreeHost(dropped);
            } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
              // The memory has gone with its context.
            }
          }};
}

void Runtime::upload(const Tensor& to, const void* from, std::size_t bytes, const Stream& stream) {
  check_host_buffer(from, bytes, to);
  if (TensorState::of(to).memory.is_read_only) {
    fail(ErrorCode::argument, "cannot upload to a read-only tensor");
  }
  if (bytes == 0) return;
  const ContextScope scope = state_->enter(stream);
  state_->refuse_capture(stream, "upload");
  check_device(scope.context(), to, "to");
  const Tensor landing = to.is_contiguous() ? to : empty(to.dtype(), to.shape(), stream);
  const cuda::Driver& driver = state_->driver;
  driver.check(driver.cuMemcpyHtoDAsync_v2(TensorState::of(landing).address, from, bytes, stream.handle()),
               "copy to the GPU");
  if (!to.is_contiguous()) assign(to, landing, stream);
}

void Runtime::download(void* to, std::size_t bytes, const Tensor& from, const Stream& stream) {
  check_host_buffer(to, bytes, from);
  const ContextScope scope = state_->enter(stream);
  state_->refuse_capture(stream, "download");
  check_device(scope.context(), from, "from");
  if (bytes > 0) {
    const Tensor packed = from.is_contiguous() ? from : eval(from, stream);
    const cuda::Driver& driver = state_->driver;
    const cuda::CaptureExemption exemption(driver);
    driver.check(driver.cuMemcpyDtoHAsync_v2(to, TensorState::of(packed).address, bytes, stream.handle()),
                 "copy from the GPU");
  }
  synchronize(stream);
}

Stream Runtime::create_stream(int priority) {
  const ContextScope scope = state_->enter({});
  const cuda::Driver& driver = state_->driver;
  cuda::StreamHandle handle = nullptr;
  driver.check(driver.cuStreamCreateWithPriority(&handle, 0, priority), "create a stream");
  return Stream(std::shared_ptr<void>(handle, driver.cuStreamDestroy_v2));
}

void Runtime::synchronize(const Stream& stream) {
  const ContextScope scope = state_->enter(stream);
  const cuda::Driver& driver = state_->driver;
  state_->refuse_capture(stream, "synchronize");
  const cuda::CaptureExemption exemption(driver);
  driver.check(driver.cuStreamSynchronize(stream.handle()), "finish the stream's work");
  scope.context().heap().collect(stream);
  check(stream);
}

void Runtime::check(const Stream& stream) {
  const ContextScope scope = state_->enter(stream);
  throw_reported_fault(state_->status_in(scope.context()));
}

Counters Runtime::counters() const {
  Counters counters = state_->kernels.counters();
  counters.fallbacks = state_->fallbacks;
  return counters;
}

MemoryUsage Runtime::memory_usage(const Stream& stream) {
  const ContextScope scope = state_->enter(stream);
  MemoryUsage usage = state_->account_in(scope.context())->usage();
  usage.pool_bytes = scope.context().heap().pool_bytes();
  return usage;
}

}  // namespace kiln
