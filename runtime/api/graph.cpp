#include "base/fail.hpp"
#include "runtime/api/graph_state.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/cuda/resolved_stream.hpp"

namespace kiln {

using detail::GraphState;

// In relaxed mode, other threads and libraries may go on allocating.
void GraphState::begin_capture(const cuda::Context& context, const Stream& stream) {
  const cuda::Driver& driver = context.driver();
  if (cuda::is_default(stream.handle())) {
    fail(ErrorCode::argument, "a default stream cannot be captured; create one");
  }
  if (cuda::capturing_graph(driver, stream.handle()) != nullptr) {
    fail(ErrorCode::argument, "the stream is already being captured");
  }
  driver.check(driver.cuStreamBeginCapture_v2(stream.handle(), cuda::kRelaxedCapture), "begin a capture");
}

Graph GraphState::end_capture(cuda::Context& context, const Stream& stream) {
  const cuda::Driver& driver = context.driver();
  auto state = std::make_shared<GraphState>(context);
  cuda::Graph captured = nullptr;
  driver.check(driver.cuStreamEndCapture(stream.handle(), &captured),
               "end the capture, which work on the default stream or a wait of the host's would ruin");
  const std::unique_ptr<cuda::OpaqueGraph, cuda::Status (*)(cuda::Graph)> owner(captured,
                                                                                driver.cuGraphDestroy);
  const cuda::CaptureExemption exemption(driver);
  driver.check(driver.cuGraphInstantiateWithFlags(&state->exec, captured, 0), "instantiate the graph");
  return Graph(std::move(state));
}

// The driver lets replays that are queued finish first.
GraphState::~GraphState() {
  if (exec == nullptr) return;
  const cuda::CaptureExemption exemption(context.driver());
  context.driver().cuGraphExecDestroy(exec);
}

Graph Runtime::capture(const Stream& stream, const std::function<void()>& work) {
  const cuda::ContextScope scope = state_->enter(stream);
  const cuda::Driver& driver = state_->driver;
  GraphState::begin_capture(scope.context(), stream);
  try {
    work();
  } catch (...) {
    cuda::Graph partial = nullptr;
    if (driver.cuStreamEndCapture(stream.handle(), &partial) == cuda::kSuccess) {
      driver.cuGraphDestroy(partial);
    }
    throw;
  }
  return GraphState::end_capture(scope.context(), stream);
}

void Graph::replay(const Stream& stream) const {
  const cuda::Driver& driver = state_->context.driver();
  const cuda::ContextScope scope(cuda::ResolvedStream(driver, stream, &state_->context).context());
  if (&scope.context().whole() != &state_->context.whole()) {
    fail(ErrorCode::argument, "the stream is in another context than the one that the graph was captured in");
  }
  if (cuda::capturing_graph(driver, stream.handle()) != nullptr) {
    fail(ErrorCode::argument, "cannot replay a graph while the stream is being captured");
  }
  const std::scoped_lock lock(state_->mutex);
  driver.check(driver.cuGraphLaunch(state_->exec, stream.handle()), "replay the graph");
}

}  // namespace kiln
