#pragma once

#include <memory>

#include "runtime/cuda/resolved_stream.hpp"

namespace kiln::cuda {

/// A point in a stream's work.
class Marker {
 public:
  /// Marks all that has been queued so far.
  explicit Marker(const ResolvedStream& stream, unsigned event_flags = kEventWithoutTiming);

  /// A default stream is the current context's.
  Marker(const Driver& driver, StreamHandle stream, unsigned event_flags = kEventWithoutTiming)
      : Marker({driver, Stream::wrap(stream)}, event_flags) {}

  /// Makes what is queued on `stream` from now on wait for this point.
  void hold_back(const ResolvedStream& stream) const;

  bool is_reached() const;
  void synchronize() const;

  /// Both are reached, and were made with timing.
  double microseconds_since(const Marker& start) const;

 private:
  const Driver* driver_;
  std::unique_ptr<OpaqueEvent, Status (*)(Event)> event_;
};

}  // namespace kiln::cuda
