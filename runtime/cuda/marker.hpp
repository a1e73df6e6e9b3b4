#pragma once

#include <memory>

#include "runtime/cuda/driver.hpp"

namespace kiln::cuda {

/// A point in a stream's work.
class Marker {
 public:
  /// Marks all that has been queued so far. A default stream is the current context's.
  Marker(const Driver& driver, StreamHandle stream, unsigned event_flags = kEventWithoutTiming);

  /// Makes what is queued on `stream` from now on wait for this point.
  void hold_back(StreamHandle stream) const;

  bool is_reached() const;
  void synchronize() const;

  /// Both are reached, and were made with timing.
  double microseconds_since(const Marker& start) const;

 private:
  const Driver* driver_;
  std::unique_ptr<OpaqueEvent, Status (*)(Event)> event_;
};

}  // namespace kiln::cuda
