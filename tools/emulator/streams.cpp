// The driver's entry points for streams, events and graphs, and its rules for capture.
#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <utility>

#include "tools/emulator/state.hpp"

namespace kiln {
namespace emulator {
namespace {

thread_local int capture_mode = cuda::kGlobalCapture;

std::set<EmulatedStream*>& capturing_streams() {
  static auto& streams = *new std::set<EmulatedStream*>;
  return streams;
}

auto& waits() {
  static auto& counts = *new std::map<std::pair<const void*, const void*>, std::size_t>;
  return counts;
}

// A context stands for its default stream.
const void* identity_of(cuda::StreamHandle handle) {
  return find_stream(handle) != nullptr ? handle : current_context();
}

// The capture that work on a default stream would have to wait for.
EmulatedStream* capture_blocking_default_stream() {
  for (EmulatedStream* stream : capturing_streams()) {
    if (stream->is_blocking && stream->context == current_context()) return stream;
  }
  return nullptr;
}

cuda::Status ruin(EmulatedStream& stream, cuda::Status status) {
  stream.is_capture_ruined = true;
  return status;
}

}  // namespace

EmulatedStream* find_stream(cuda::StreamHandle handle) {
  return std::bit_cast<std::uintptr_t>(handle) <= cuda::kPerThreadStream
             ? nullptr
             : static_cast<EmulatedStream*>(handle);
}

cuda::Status check_unsafe_call() {
  if (current_context() == nullptr) return kInvalidContext;
  for (EmulatedStream* stream : capturing_streams()) {
    if (stream->is_capture_global && capture_mode != cuda::kRelaxedCapture) {
      return ruin(*stream, kCaptureUnsupported);
    }
  }
  return cuda::kSuccess;
}

cuda::Status check_not_captured(cuda::StreamHandle handle) {
  EmulatedStream* stream = find_stream(handle);
  if (stream != nullptr) return stream->capture ? ruin(*stream, kCaptureUnsupported) : stream->context->fault;
  if (current_context() == nullptr) return kInvalidContext;
  EmulatedStream* blocking = capture_blocking_default_stream();
  return blocking != nullptr ? ruin(*blocking, cuda::kCaptureImplicit) : current_context()->fault;
}

cuda::Status submit(cuda::StreamHandle handle, Work work) {
  const auto lock = lock_driver();
  EmulatedStream* stream = find_stream(handle);
  if (stream != nullptr && stream->capture) {
    stream->capture->work.push_back(std::move(work));
    return stream->is_capture_ruined ? kCaptureInvalidated : cuda::kSuccess;
  }
  if (const cuda::Status status = check_not_captured(handle)) return status;
  (stream != nullptr ? stream->context : current_context())->fault = work();
  return cuda::kSuccess;
}

}  // namespace emulator

namespace cuda {

using namespace emulator;

// All earlier work has run by the time an event is recorded, so a wait is only counted.
struct OpaqueEvent {
  unsigned long long context_id;
  const void* stream = nullptr;
  bool is_captured = false;
  std::chrono::steady_clock::time_point time = {};
};

std::size_t kilnEmulatorWaits(StreamHandle waiting, StreamHandle awaited) {
  const auto lock = lock_driver();
  return waits()[{identity_of(waiting), identity_of(awaited)}];
}

Status cuStreamCreateWithPriority(StreamHandle* stream, unsigned flags, int priority) {
  constexpr int kMostUrgent = -5;
  if (current_context() == nullptr) return kInvalidContext;
  return give(stream,
              new EmulatedStream{current_context(), flags == 0, std::clamp(priority, kMostUrgent, 0)});
}

Status cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

Status cuStreamGetPriority(StreamHandle stream, int* priority) {
  return give(priority, find_stream(stream) != nullptr ? find_stream(stream)->priority : 0);
}

Status cuStreamDestroy_v2(StreamHandle stream) {
  const auto lock = lock_driver();
  capturing_streams().erase(find_stream(stream));
  delete find_stream(stream);
  return kSuccess;
}

Status cuStreamGetCtx(StreamHandle stream, ContextHandle* context) {
  return give(context, find_stream(stream) != nullptr ? find_stream(stream)->context : current_context());
}

Status cuStreamSynchronize(StreamHandle stream) {
  const auto lock = lock_driver();
  const Status status = check_not_captured(stream);
  return status != kSuccess ? status : check_unsafe_call();
}

Status cuStreamBeginCapture_v2(StreamHandle handle, int mode) {
  const auto lock = lock_driver();
  EmulatedStream* stream = find_stream(handle);
  if (stream == nullptr || stream->capture) return kCaptureUnsupported;
  stream->capture = std::make_unique<OpaqueGraph>();
  static std::uint64_t captures = 0;
  stream->capture_id = ++captures;
  stream->is_capture_global = mode != kRelaxedCapture;
  stream->is_capture_ruined = false;
  capturing_streams().insert(stream);
  return kSuccess;
}

Status cuStreamEndCapture(StreamHandle handle, Graph* graph) {
  const auto lock = lock_driver();
  EmulatedStream* stream = find_stream(handle);
  if (capturing_streams().erase(stream) == 0) return kInvalidValue;
  if (stream->is_capture_ruined) stream->capture.reset();
  *graph = stream->capture.release();
  return *graph != nullptr ? kSuccess : kCaptureInvalidated;
}

Status cuStreamGetCaptureInfo_v2(StreamHandle handle, int* status, std::uint64_t* id, Graph* graph,
                                 const void** /*dependencies*/, std::size_t* /*dependency_count*/) {
  const auto lock = lock_driver();
  const EmulatedStream* stream = find_stream(handle);
  if (stream == nullptr && capture_blocking_default_stream() != nullptr) return kCaptureImplicit;
  if (stream == nullptr || !stream->capture) return give(status, kNotCapturing);
  return give(status, kCapturing) | give(id, stream->capture_id) | give(graph, stream->capture.get());
}

Status cuThreadExchangeStreamCaptureMode(int* mode) { return give(mode, std::exchange(capture_mode, *mode)); }

Status cuGraphInstantiateWithFlags(GraphExec* exec, Graph graph, unsigned long long /*flags*/) {
  return give(exec, new OpaqueGraphExec{*graph});
}

Status cuGraphLaunch(GraphExec exec, StreamHandle stream) {
  for (const Work& work : exec->work) {
    if (const Status status = submit(stream, work)) return status;
  }
  return kSuccess;
}

Status cuGraphDestroy(Graph graph) {
  delete graph;
  return kSuccess;
}

Status cuGraphExecDestroy(GraphExec exec) {
  delete exec;
  return kSuccess;
}

Status cuUserObjectCreate(UserObject* object, void* pointer, void (*destroy)(void*), unsigned references,
                          unsigned /*flags*/) {
  return references == 1 ? give(object, new OpaqueUserObject{{pointer, destroy}}) : kNotSupported;
}

Status cuGraphRetainUserObject(Graph graph, UserObject object, unsigned references, unsigned flags) {
  if (references != 1 || flags != kMoveReference) return kNotSupported;
  graph->owned.push_back(std::move(object->owned));
  delete object;
  return kSuccess;
}

Status cuEventCreate(Event* event, unsigned /*flags*/) {
  return current_context() != nullptr ? give(event, new OpaqueEvent{current_context()->whole().id})
                                      : kInvalidContext;
}

Status cuEventRecord(Event event, StreamHandle stream) {
  const auto lock = lock_driver();
  ContextHandle context = nullptr;
  cuStreamGetCtx(stream, &context);
  if (context == nullptr || context->whole().id != event->context_id) return kInvalidHandle;
  event->stream = identity_of(stream);
  event->time = std::chrono::steady_clock::now();
  event->is_captured = find_stream(stream) != nullptr && find_stream(stream)->capture;
  return submit(stream, [] { return kSuccess; });
}
Status cuEventQuery(Event /*event*/) { return kSuccess; }
Status cuEventSynchronize(Event /*event*/) { return kSuccess; }
Status cuStreamWaitEvent(StreamHandle stream, Event event, unsigned /*flags*/) {
  const auto lock = lock_driver();
  // A real driver would draw the stream into the capture.
  if (event->is_captured && (find_stream(stream) == nullptr || !find_stream(stream)->capture)) {
    return kNotSupported;
  }
  ++waits()[{identity_of(stream), event->stream}];
  return submit(stream, [] { return kSuccess; });
}

Status cuGreenCtxRecordEvent(GreenContext green, Event event) {
  if (green->whole().id != event->context_id) return kInvalidHandle;
  return give(event, {event->context_id, green, false, std::chrono::steady_clock::now()});
}

Status cuGreenCtxWaitEvent(GreenContext green, Event event) {
  const auto lock = lock_driver();
  ++waits()[{green, event->stream}];
  return kSuccess;
}

// The host's time, which says nothing of a GPU's.
Status cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  return give(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

Status cuEventDestroy_v2(Event event) {
  delete event;
  return kSuccess;
}

}  // namespace cuda
}  // namespace kiln
