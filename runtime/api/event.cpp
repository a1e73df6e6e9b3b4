#include "base/fail.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/cuda/marker.hpp"

namespace kiln {

struct detail::EventState {
  cuda::Context& context;
  bool is_captured;
  cuda::Marker marker;

  // The driver would refuse too, but ruin the capture.
  const cuda::Marker& for_the_host() const {
    if (is_captured) {
      fail(ErrorCode::argument, "the host cannot ask about an event that was recorded in a capture");
    }
    return marker;
  }
};

Event Runtime::record(const Stream& stream) {
  const cuda::ContextScope scope = state_->enter(stream);
  const bool is_captured = cuda::capturing_graph(state_->driver, stream.handle()) != nullptr;
  return Event(std::make_shared<const detail::EventState>(
      detail::EventState{scope.context(), is_captured, cuda::Marker(state_->driver, stream.handle())}));
}

void Event::hold_back(const Stream& stream) const {
  const cuda::Driver& driver = state_->context.driver();
  const cuda::ResolvedStream waiting(driver, stream, &state_->context);
  const cuda::ContextScope scope(waiting.context());
  if (!state_->is_captured && cuda::capturing_graph(driver, stream.handle()) != nullptr) {
    fail(ErrorCode::argument,
         "a stream that is being captured cannot wait for an event from outside the capture");
  }
  state_->marker.hold_back(waiting);
}

bool Event::is_reached() const {
  const cuda::ContextScope scope(state_->context);
  if (!state_->for_the_host().is_reached()) return false;
  state_->marker.synchronize();  // Throws if the work has failed.
  return true;
}

void Event::synchronize() const {
  const cuda::ContextScope scope(state_->context);
  state_->for_the_host().synchronize();
}

}  // namespace kiln
