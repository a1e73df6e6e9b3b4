#pragma once

#include <memory>

#include "kiln/export.h"
#include "kiln/stream.hpp"

namespace kiln {

namespace detail {
struct EventState;
}

/// A point in a stream's work, from Runtime::record. It may outlive its stream and its runtime.
class KILN_API Event {
 public:
  // Moving copies, so that no event is ever without a value.
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;
  ~Event() = default;

  /// Makes what is queued on `stream` from now on wait for this point. The host does not wait.
  void hold_back(const Stream& stream) const;

  /// These two refuse an event that was recorded during a capture.
  bool is_reached() const;
  void synchronize() const;

 private:
  friend class Runtime;
  explicit Event(std::shared_ptr<const detail::EventState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::EventState> state_;
};

}  // namespace kiln
