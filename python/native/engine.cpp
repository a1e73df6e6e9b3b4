#include "python/native/engine.hpp"

#include "base/fail.hpp"
#include "python/native/gil.hpp"
#include "runtime/api/graph_state.hpp"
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

// The graph already keeps what was allocated during a capture, and uses it again once it is dropped.
void keep_for_replays(Capture& capture, std::span<const Array* const> arrays) {
  for (const Array* array : arrays) {
    const auto& state = detail::TensorState::of(array->tensor);
    if (state.memory.allocation != nullptr && state.memory.allocation->belongs_to(capture.id) &&
        array->home == capture.stream) {
      continue;
    }
    capture.arrays.try_emplace({state.bytes.begin, state.bytes.end}, *array);
  }
}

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

void check_devices(const Operands& operands, int device) {
  for (const auto& [name, value] : operands.arguments) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      check_device(device, detail::TensorState::of(*tensor).memory.device, name);
    }
  }
}

Engine::Engine(const Settings& settings)
    : runtime_(settings), driver_(detail::RuntimeState::of(runtime_).driver) {}

// It asks nothing that fails, since compute-sanitizer counts each failed call as an error.
int Engine::current_device() const {
  driver_.start();
  const cuda::Context* context = cuda::Context::of(driver_, nullptr);
  return context != nullptr ? context->device() : 0;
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
  if (is_capturing() && stream.is_bound_by_capture()) {
    for (Capture* capture : captures_) keep_for_replays(*capture, arrays);
  }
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

// Another library's allocator knows nothing of Kiln's captures.
std::vector<Array> Engine::add_outputs(const Executable& executable, Operands& operands,
                                       const ResolvedStream& stream, const MakeOutput& make) {
  std::vector<Array> created;
  if (operands.arguments.size() == executable.values().size()) return created;
  const bool are_made = make && !(is_capturing() && stream.is_bound_by_capture());
  for (const Executable::Expected& output : executable.outputs()) {
    if (are_made) {
      make(output);
    } else {
      const Tensor tensor = detail::RuntimeState::of(runtime_).allocate(executable.context(), output.dtype,
                                                                        output.layout.shape, stream.stream());
      created.push_back(born_on(stream, tensor));
      operands.arguments.push_back({{}, tensor});
    }
  }
  return created;
}

std::vector<Array> Engine::run(std::string_view program, Operands& operands, const Place& place,
                               const Options& options, const MakeOutput& make) {
  const ResolvedStream stream = resolve(place);
  const ContextScope scope = enter(stream, place.device);
  detail::RuntimeState& state = detail::RuntimeState::of(runtime_);
  CallCache::Entry executable = state.find_call(scope.context(), program, operands.arguments, options);
  if (!executable) {
    executable =
        without_gil([&] { return state.load_call(scope.context(), program, operands.arguments, options); });
  }
  std::vector<Array> created = add_outputs(*executable, operands, stream, make);
  fork(operands.arrays, stream);
  state.launch(*executable, values_of(operands.arguments), place.stream);
  join(operands.arrays, stream);
  return created;
}

Prepared Engine::prepare(const Signature& signature, const SizeRanges& ranges, const Place& place) {
  const ContextScope scope = enter(place);
  return {without_gil([&] { return runtime_.prepare_ranges(signature, ranges, place.stream); }),
          ResolvedStream(scope.context().whole())};
}

// The GIL is kept, so that two threads' kernels never take turns on the one workspace.
std::vector<Array> Engine::launch(Prepared& prepared, Operands& operands, const Stream& stream,
                                  const MakeOutput& make) {
  const auto& operation = detail::OperationState::of(prepared.operation);
  // A default stream is the current context's only where the operation can run there.
  cuda::Context* current = cuda::Context::of(driver_, nullptr);
  cuda::Context& whole = context_of(prepared).whole();
  std::optional<ContextScope> scope;
  if (current == nullptr || &current->whole() != &whole) current = &scope.emplace(whole).context();
  const ResolvedStream resolved =
      cuda::is_default(stream.handle()) ? ResolvedStream(*current, stream) : ResolvedStream(driver_, stream);
  const ValueAt values = values_of(operands.arguments);
  const auto executable = operation.executable_for(values);
  std::vector<Array> created = add_outputs(*executable, operands, resolved, make);
  fork(operands.arrays, resolved);
  if (operation.workspace) order(prepared.last_stream, resolved);
  operation.launch(*executable, values, stream);
  if (operation.workspace) prepared.last_stream = resolved.on_any_thread();
  join(operands.arrays, resolved);
  return created;
}

Array Engine::empty(DType dtype, const Dims& shape, const Place& place) {
  const ContextScope scope = enter(place);
  return born_on({driver_, place.stream}, runtime_.empty(dtype, shape, place.stream));
}

std::shared_ptr<void> Engine::allocate_pinned(std::size_t bytes, int device) {
  const ContextScope scope = enter({device, {}});
  return without_gil([&] { return runtime_.allocate_pinned(bytes); });
}

void Engine::upload(const Array& array, std::span<const char> bytes, std::shared_ptr<void> owner,
                    const Stream& stream) {
  const ResolvedStream resolved = resolve({device_of(array), stream});
  const ContextScope scope = enter(resolved, device_of(array));
  const std::array arrays = {&array};
  fork(arrays, resolved);
  without_gil([&] {
    runtime_.upload(array.tensor, bytes.data(), bytes.size(), stream);
    // A copy from pinned memory reads it later, when Python may have changed or freed it.
    if (!owner) runtime_.synchronize(stream);
  });
  if (owner) held_.push_back({cuda::Marker(resolved), {}, std::move(owner)});
  join(arrays, resolved);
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

Stream Engine::create_stream(int priority, int device) {
  const ContextScope scope = enter({device, {}});
  return runtime_.create_stream(priority);
}

Event Engine::record(const Place& place) {
  const ContextScope scope = enter(place);
  return runtime_.record(place.stream);
}

void Engine::hold_back(const Event& event, const Place& place) {
  const ContextScope scope(resolve(place).context());
  event.hold_back(place.stream);
}

std::unique_ptr<Capture> Engine::begin_capture(const Place& place) {
  const ContextScope scope = enter(place);
  auto capture = std::make_unique<Capture>(Capture{resolve(place)});
  detail::GraphState::begin_capture(scope.context(), place.stream);
  cuda::capturing_graph(driver_, place.stream.handle(), &capture->id);
  captures_.push_back(capture.get());
  return capture;
}

void Engine::end_capture(Capture& capture, bool is_whole) {
  std::erase(captures_, &capture);
  const ContextScope scope(capture.stream.context());
  const Graph graph = detail::GraphState::end_capture(scope.context(), capture.stream.stream());
  if (is_whole) capture.graph = graph;
}

// The tensors that the capture made have its stream for their home.
void Engine::replay(const Capture& capture, const Stream& stream) {
  if (!capture.graph) fail(ErrorCode::argument, "the graph's capture has not ended, or has failed");
  const int device = capture.stream.context().device();
  const ResolvedStream resolved = resolve({device, stream});
  const ContextScope scope = enter(resolved, device);
  std::vector<const Array*> arrays;
  arrays.reserve(capture.arrays.size());
  for (const auto& [bytes, array] : capture.arrays) arrays.push_back(&array);
  order(capture.stream, resolved);
  fork(arrays, resolved);
  capture.graph->replay(stream);
  order(resolved, capture.stream);
  join(arrays, resolved);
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
