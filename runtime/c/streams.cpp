// The functions of kiln/kiln.h for streams, events and graphs.
#include "runtime/api/graph_state.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/c/arguments.hpp"
#include "runtime/c/handles.hpp"
#include "runtime/c/status.hpp"

using namespace kiln;
using namespace kiln::c;

namespace {

cuda::ContextScope enter(kiln_runtime* runtime, const Stream& stream) {
  return detail::RuntimeState::of(*required(runtime, "runtime")).enter(stream);
}

}  // namespace

kiln_status* kiln_stream_create(kiln_runtime* runtime, int priority, kiln_stream** stream) {
  return guarded([&] {
    *required(stream, "stream") = nullptr;
    *stream = new kiln_stream{required(runtime, "runtime")->create_stream(priority)};
  });
}

void* kiln_stream_handle(const kiln_stream* stream) { return stream != nullptr ? stream->handle() : nullptr; }
void kiln_stream_destroy(kiln_stream* stream) { delete stream; }

kiln_status* kiln_record(kiln_runtime* runtime, void* stream, kiln_event** event) {
  return guarded([&] {
    *required(event, "event") = nullptr;
    *event = new kiln_event{required(runtime, "runtime")->record(Stream::wrap(stream))};
  });
}

kiln_status* kiln_event_hold_back(const kiln_event* event, void* stream) {
  return guarded([&] { required(event, "event")->hold_back(Stream::wrap(stream)); });
}

kiln_status* kiln_event_is_reached(const kiln_event* event, int* is_reached) {
  return guarded(
      [&] { *required(is_reached, "is_reached") = required(event, "event")->is_reached() ? 1 : 0; });
}

kiln_status* kiln_event_synchronize(const kiln_event* event) {
  return guarded([&] { required(event, "event")->synchronize(); });
}

void kiln_event_destroy(kiln_event* event) { delete event; }

kiln_status* kiln_capture_begin(kiln_runtime* runtime, void* stream) {
  return guarded([&] {
    const Stream captured = Stream::wrap(stream);
    detail::GraphState::begin_capture(enter(runtime, captured).context(), captured);
  });
}

kiln_status* kiln_capture_end(kiln_runtime* runtime, void* stream, kiln_graph** graph) {
  return guarded([&] {
    *required(graph, "graph") = nullptr;
    const Stream captured = Stream::wrap(stream);
    *graph = new kiln_graph{detail::GraphState::end_capture(enter(runtime, captured).context(), captured)};
  });
}

kiln_status* kiln_graph_replay(const kiln_graph* graph, void* stream) {
  return guarded([&] { required(graph, "graph")->replay(Stream::wrap(stream)); });
}

void kiln_graph_destroy(kiln_graph* graph) { delete graph; }
