#include "python/native/engine.hpp"

#include "base/fail.hpp"
#include "python/native/gil.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/api/runtime_state.hpp"

namespace kiln::python {
namespace {

using cuda::ContextScope;
using cuda::ResolvedStream;

cuda::Context& context_of(const Prepared& prepared) {
  return detail::OperationState::of(prepared.operation).executable.context();
}

template <class Work>
auto without_gil(Work work) {
  const WithoutGil released;
  return work();
}

Array born_on(const ResolvedStream& stream, const Tensor& tensor) { return {tensor, stream.on_any_thread()}; }

// Each home once.
template <class Visit>
void for_each_home(std::span<const Array* const> arrays, Visit visit) {
  for (auto at = arrays.begin(); at != arrays.end(); ++at) {
    if (std::ranges::find(arrays.begin(), at, (*at)->home, &Array::home) == at) visit((*at)->home);
  }
}

}  // namespace

int device_of(const Array& array) { return detail::TensorState::of(array.tensor).memory.device; }
int device_of(const Prepared& prepared) { return context_of(prepared).device(); }

Engine::Engine(const Settings& settings)
    : runtime_(settings), driver_(detail::RuntimeState::of(runtime_).driver) {}

int Engine::current_device() const {
  int device = 0;
  return driver_.cuCtxGetDevice(&device) == cuda::kSuccess ? device : 0;
}

ResolvedStream Engine::resolve(const Place& place) {
  driver_.start();
  if (!cuda::is_default(place.stream.handle())) return {driver_, place.stream};
  cuda::Context* context = cuda::Context::of(driver_, nullptr);
  if (context == nullptr || context->device() != place.device) {
    cuda::Context*& primary = primary_contexts_[place.device];
    if (primary == nullptr) {
      primary = &ContextScope(driver_, cuda::primary_context(driver_, place.device)).context();
    }
    context = primary;
  }
  return ResolvedStream(*context, place.stream);
}

ContextScope Engine::enter(const ResolvedStream& stream, int device) {
  cuda::Context& context = stream.context();
  if (context.device() != device) {
    fail(ErrorCode::argument, "the stream is on GPU {}, but this call is for GPU {}", context.device(),
         device);
  }
  return ContextScope(context);
}

// A capture cannot depend on work outside it, nor that on the capture. Whoever replays the graph orders it.
void Engine::order(const ResolvedStream& first, const ResolvedStream& second) const {
  if (first == second) return;
  const bool is_captured = first.is_bound_by_capture();
  if (is_captured != second.is_bound_by_capture()) return;
  if (is_captured && (first.handle() == nullptr || second.handle() == nullptr)) return;
  const cuda::CaptureExemption exemption(driver_);
  cuda::Marker(first).hold_back(second);
}

void Engine::fork(std::span<const Array* const> arrays, const ResolvedStream& stream) const {
  for_each_home(arrays, [&](const ResolvedStream& home) { order(home, stream); });
}

void Engine::join(std::span<const Array* const> arrays, const ResolvedStream& stream) {
  for_each_home(arrays, [&](const ResolvedStream& home) { order(stream, home); });
  release_finished();
  Guard strictest = Guard::none;
  std::vector<Tensor> guarded;
  for (const Array* array : arrays) {
    strictest = std::max(strictest, array->guard);
    if (array->guard != Guard::none) guarded.push_back(array->tensor);
  }
  if (strictest == Guard::none || stream.is_bound_by_capture()) return;
  if (strictest == Guard::wait) {
    without_gil([&] { runtime_.synchronize(stream.stream()); });
  } else {
    held_.push_back({cuda::Marker(stream), std::move(guarded)});
  }
}

void Engine::release_finished() {
  while (!held_.empty() && held_.front().until.is_reached()) {
    // Dropping an array runs its library's code, which may call Kiln, so the queue is put right first.
    const Held finished = std::move(held_.front());
    held_.pop_front();
  }
}

std::vector<Array> Engine::run(std::string_view program, const Operands& operands, const Place& place,
                               const Options& options) {
  const ResolvedStream stream = resolve(place);
  const ContextScope scope = enter(stream, place.device);
  for (const auto& [name, value] : operands.arguments) {
    // Before any of its streams is touched.
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      check_device(place.device, detail::TensorState::of(*tensor).memory.device, name);
    }
  }
  fork(operands.arrays, stream);
  const Outputs outputs =
      without_gil([&] { return runtime_.run(program, operands.arguments, place.stream, options); });
  join(operands.arrays, stream);
  std::vector<Array> arrays;
  for (const Output& output : outputs) arrays.push_back(born_on(stream, output.tensor));
  return arrays;
}

Prepared Engine::prepare(const Signature& signature, const Place& place) {
  const ContextScope scope = enter(place);
  return {without_gil([&] { return runtime_.prepare(signature, place.stream); }),
          ResolvedStream(scope.context().whole())};
}

// The GIL is kept, so that two threads' kernels never take turns on the one workspace.
std::vector<Array> Engine::launch(Prepared& prepared, const Operands& operands, const Stream& stream,
                                  bool is_complete) {
  const Operation& operation = prepared.operation;
  // A default stream is the current context's only where the operation can run there.
  const cuda::Context* current = cuda::Context::of(driver_, nullptr);
  cuda::Context& whole = context_of(prepared).whole();
  std::optional<ContextScope> scope;
  if (current == nullptr || &current->whole() != &whole) scope.emplace(whole);
  const ResolvedStream resolved(driver_, stream);
  std::vector<Value> values;
  values.reserve(operands.arguments.size() + operation.outputs().size());
  for (const Argument& argument : operands.arguments) values.push_back(argument.value);
  std::vector<Array> created;
  for (std::size_t i = 0; !is_complete && i < operation.outputs().size(); ++i) {
    const TensorSpec& spec = operation.outputs()[i].spec;
    created.push_back(born_on(resolved, runtime_.empty(spec.dtype, spec.shape, stream)));
    values.emplace_back(created.back().tensor);
  }
  fork(operands.arrays, resolved);
  if (operation.workspace_bytes() > 0) order(prepared.last_stream, resolved);
  operation.launch(values, stream);
  if (operation.workspace_bytes() > 0) prepared.last_stream = resolved.on_any_thread();
  join(operands.arrays, resolved);
  return created;
}

Array Engine::empty(DType dtype, const Dims& shape, const Place& place) {
  const ContextScope scope = enter(place);
  return born_on({driver_, place.stream}, runtime_.empty(dtype, shape, place.stream));
}

Array Engine::upload(DType dtype, const Dims& shape, std::span<const char> bytes, const Place& place) {
  const ContextScope scope = enter(place);
  Array array = empty(dtype, shape, place);
  without_gil([&] {
    runtime_.upload(array.tensor, bytes.data(), bytes.size(), place.stream);
    // A copy from pinned memory reads it later, when Python may have changed or freed it.
    runtime_.synchronize(place.stream);
  });
  return array;
}

void Engine::download(std::span<char> bytes, const Array& array, const Stream& stream) {
  const ContextScope scope = enter({device_of(array), stream});
  order(array.home, {driver_, stream});
  without_gil([&] { runtime_.download(bytes.data(), bytes.size(), array.tensor, stream); });
  release_finished();
}

void Engine::synchronize(const Place& place) {
  const ContextScope scope = enter(place);
  without_gil([&] { runtime_.synchronize(place.stream); });
  release_finished();
}

MemoryUsage Engine::memory_usage(int device) {
  const ContextScope scope = enter({device, {}});
  return runtime_.memory_usage();
}

std::shared_future<void> Engine::warm_up(const Resource& workload, std::optional<int> device) {
  if (!device) return without_gil([&] { return runtime_.prewarm_in_background(workload); });
  const ContextScope scope = enter({*device, {}});
  return without_gil([&] { return runtime_.preload_in_background(workload); });
}

void Engine::stop_warming_up() {
  without_gil([&] { detail::RuntimeState::of(runtime_).background.stop(); });
}

void Engine::hand_over(const Array& array, const Stream& consumer) {
  const ResolvedStream stream = resolve({device_of(array), consumer});
  const ContextScope scope(stream.context());
  order(array.home, stream);
}

void Engine::record_stream(const Array& array, const Stream& consumer) {
  const ResolvedStream stream = resolve({device_of(array), consumer});
  if (stream == array.home) return;
  const ContextScope scope(stream.context());
  array.tensor.record_stream(consumer);
}

}  // namespace kiln::python
