#include "runtime/cuda/marker.hpp"

namespace kiln::cuda {

Marker::Marker(const ResolvedStream& stream, unsigned event_flags)
    : driver_(&stream.driver()), event_(nullptr, driver_->cuEventDestroy_v2) {
  // An event must be made in the context of the stream that records it.
  const ContextScope scope(stream.context());
  Event event = nullptr;
  driver_->check(driver_->cuEventCreate(&event, event_flags), "create an event");
  event_.reset(event);
  GreenContext green = stream.unnamed_in();
  driver_->check(green != nullptr ? driver_->cuGreenCtxRecordEvent(green, event)
                                  : driver_->cuEventRecord(event, stream.handle()),
                 "record an event");
}

void Marker::hold_back(const ResolvedStream& stream) const {
  const ContextScope scope(stream.context());
  GreenContext green = stream.unnamed_in();
  driver_->check(green != nullptr ? driver_->cuGreenCtxWaitEvent(green, event_.get())
                                  : driver_->cuStreamWaitEvent(stream.handle(), event_.get(), 0),
                 "make one stream wait for another");
}

bool Marker::is_reached() const {
  const CaptureExemption exemption(*driver_);
  return driver_->cuEventQuery(event_.get()) != kNotReady;
}

void Marker::synchronize() const {
  const CaptureExemption exemption(*driver_);
  driver_->check(driver_->cuEventSynchronize(event_.get()), "wait for an event");
}

double Marker::microseconds_since(const Marker& start) const {
  float milliseconds = 0;
  driver_->check(driver_->cuEventElapsedTime(&milliseconds, start.event_.get(), event_.get()),
                 "read the clock");
  return 1000.0 * milliseconds;
}

}  // namespace kiln::cuda
