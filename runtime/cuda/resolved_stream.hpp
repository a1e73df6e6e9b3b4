#pragma once

#include "runtime/cuda/context.hpp"

namespace kiln::cuda {

/// A default stream's handle names another stream in each context. This keeps the one that was meant.
class ResolvedStream {
 public:
  /// A default stream is the current context's, or `fallback`'s if none is current.
  ResolvedStream(const Driver& driver, Stream stream, Context* fallback = nullptr);

  /// A default stream of this context, current or not.
  explicit ResolvedStream(Context& context, Stream stream = {})
      : driver_(&context.driver()), stream_(std::move(stream)), default_of_(&context) {}

  const Driver& driver() const { return *driver_; }
  const Stream& stream() const { return stream_; }
  StreamHandle handle() const { return stream_.handle(); }
  Context& context() const {
    return default_of_ != nullptr ? *default_of_ : *Context::of(*driver_, handle());
  }

  /// For the default stream of a green context that is not current, that context: no handle names the stream
  /// then. Null for any other.
  GreenContext unnamed_in() const;

  /// CU_STREAM_PER_THREAD means another stream on each thread. The legacy stream runs in order with them all.
  ResolvedStream on_any_thread() const {
    return default_of_ != nullptr ? ResolvedStream(*default_of_) : *this;
  }

  /// Whether it is being captured, or is the legacy stream while one that runs in order with it is.
  bool is_bound_by_capture() const;

  bool operator==(const ResolvedStream& other) const {
    return handle() == other.handle() && default_of_ == other.default_of_;
  }

 private:
  const Driver* driver_;
  Stream stream_;
  Context* default_of_ = nullptr;  ///< Null for any other stream, which knows its context.
};

}  // namespace kiln::cuda
