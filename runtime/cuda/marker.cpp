#include "runtime/cuda/marker.hpp"

#include "runtime/cuda/context.hpp"

namespace kiln::cuda {

Marker::Marker(const Driver& driver, StreamHandle stream, unsigned event_flags)
    : driver_(&driver), event_(nullptr, driver.cuEventDestroy_v2) {
  // An event must be made in the context of the stream that records it.
  const ContextScope scope(driver, context_of(driver, stream));
  Event event = nullptr;
  driver.check(driver.cuEventCreate(&event, event_flags), "create an event");
  event_.reset(event);
  driver.check(driver.cuEventRecord(event, stream), "record an event");
}

void Marker::hold_back(StreamHandle stream) const {
  driver_->check(driver_->cuStreamWaitEvent(stream, event_.get(), 0), "make one stream wait for another");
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
