#include "python/native/engine.hpp"

#include "python/native/gil.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/dispatch/operation_state.hpp"
#include "runtime/dispatch/runtime_state.hpp"

namespace kiln::python {
namespace {

using cuda::ContextScope;

const cuda::Context& context_of(const Prepared& prepared) {
  return detail::OperationState::of(prepared.operation).executable.context();
}

template <class Work>
auto without_gil(Work work) {
  const WithoutGil released;
  return work();
}

Array born_on(const Stream& stream, const Tensor& tensor) { return {tensor, cuda::on_any_thread(stream)}; }

// Each home once.
template <class Visit>
void for_each_home(std::span<const Array* const> arrays, Visit visit) {
  const auto handle_of = [](const Array* array) { return array->home.handle(); };
  for (auto at = arrays.begin(); at != arrays.end(); ++at) {
    if (std::ranges::find(arrays.begin(), at, handle_of(*at), handle_of) == at) visit((*at)->home);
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

ContextScope Engine::enter(const Place& place) {
  driver_.start();
  cuda::ContextHandle handle = cuda::context_of(driver_, place.stream.handle());
  if (!cuda::is_default(place.stream.handle())) {
    const int device = ContextScope(driver_, handle).context().device();
    if (device != place.device) {
      fail(ErrorCode::argument, "the stream is on GPU {}, but this call is for GPU {}", device, place.device);
    }
  } else if (handle == nullptr || current_device() != place.device) {
    cuda::ContextHandle& primary = primary_contexts_[place.device];
    if (primary == nullptr) primary = cuda::primary_context(driver_, place.device);
    handle = primary;
  }
  return {driver_, handle};
}

// A capture cannot depend on work outside it, nor that on the capture. Whoever replays the graph orders it.
void Engine::order(const Stream& first, const Stream& second) const {
  if (first.handle() == second.handle()) return;
  const bool is_captured = cuda::is_bound_by_capture(driver_, first.handle());
  if (is_captured != cuda::is_bound_by_capture(driver_, second.handle())) return;
  if (is_captured && (first.handle() == nullptr || second.handle() == nullptr)) return;
  const cuda::CaptureExemption exemption(driver_);
  cuda::Marker(driver_, first.handle()).hold_back(second.handle());
}

void Engine::fork(std::span<const Array* const> arrays, const Stream& stream) const {
  for_each_home(arrays, [&](const Stream& home) { order(home, stream); });
}

void Engine::join(std::span<const Array* const> arrays, const Stream& stream) {
  for_each_home(arrays, [&](const Stream& home) { order(stream, home); });
  release_finished();
  Guard strictest = Guard::none;
  std::vector<Tensor> guarded;
  for (const Array* array : arrays) {
    strictest = std::max(strictest, array->guard);
    if (array->guard != Guard::none) guarded.push_back(array->tensor);
  }
  if (strictest == Guard::none || cuda::is_bound_by_capture(driver_, stream.handle())) return;
  if (strictest == Guard::wait) {
    without_gil([&] { runtime_.synchronize(stream); });
  } else {
    held_.push_back({cuda::Marker(driver_, stream.handle()), std::move(guarded)});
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
  const ContextScope scope = enter(place);
  for (const auto& [name, value] : operands.arguments) {
    // Before any of its streams is touched.
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      check_device(place.device, detail::TensorState::of(*tensor).memory.device, name);
    }
  }
  fork(operands.arrays, place.stream);
  const Outputs outputs =
      without_gil([&] { return runtime_.run(program, operands.arguments, place.stream, options); });
  join(operands.arrays, place.stream);
  std::vector<Array> arrays;
  for (const Output& output : outputs) arrays.push_back(born_on(place.stream, output.tensor));
  return arrays;
}

Prepared Engine::prepare(const Signature& signature, int device) {
  const ContextScope scope = enter({device, {}});
  return {without_gil([&] { return runtime_.prepare(signature); })};
}

// The GIL is kept, so that two threads' kernels never take turns on the one workspace.
std::vector<Array> Engine::launch(Prepared& prepared, const Operands& operands, const Stream& stream,
                                  bool is_complete) {
  const Operation& operation = prepared.operation;
  const ContextScope scope(context_of(prepared));
  std::vector<Value> values;
  values.reserve(operands.arguments.size() + operation.outputs().size());
  for (const Argument& argument : operands.arguments) values.push_back(argument.value);
  std::vector<Array> created;
  for (std::size_t i = 0; !is_complete && i < operation.outputs().size(); ++i) {
    const TensorSpec& spec = operation.outputs()[i].spec;
    created.push_back(born_on(stream, runtime_.empty(spec.dtype, spec.shape, stream)));
    values.emplace_back(created.back().tensor);
  }
  fork(operands.arrays, stream);
  if (operation.workspace_bytes() > 0) order(prepared.last_stream, stream);
  operation.launch(values, stream);
  if (operation.workspace_bytes() > 0) prepared.last_stream = cuda::on_any_thread(stream);
  join(operands.arrays, stream);
  return created;
}

Array Engine::empty(DType dtype, const Dims& shape, const Place& place) {
  const ContextScope scope = enter(place);
  return born_on(place.stream, runtime_.empty(dtype, shape, place.stream));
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
  order(array.home, stream);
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
  const ContextScope scope = enter({device_of(array), {}});
  order(array.home, consumer);
}

}  // namespace kiln::python
