#include "runtime/cuda/resolved_stream.hpp"

#include "base/fail.hpp"

namespace kiln::cuda {

ResolvedStream::ResolvedStream(const Driver& driver, Stream stream, Context* fallback)
    : driver_(&driver), stream_(std::move(stream)) {
  if (!is_default(handle())) return;
  Context* current = Context::of(driver, nullptr);
  default_of_ = current != nullptr ? current : fallback;
  if (default_of_ == nullptr) fail(ErrorCode::driver, "a default stream needs a current context");
}

GreenContext ResolvedStream::unnamed_in() const {
  if (default_of_ == nullptr || default_of_->green() == nullptr) return nullptr;
  return context_of(*driver_, nullptr) != default_of_->handle() ? default_of_->green() : nullptr;
}

bool ResolvedStream::is_bound_by_capture() const {
  std::optional<ContextScope> scope;
  if (default_of_ != nullptr) scope.emplace(*default_of_);
  int capture = kNotCapturing;
  const Status status =
      driver_->cuStreamGetCaptureInfo_v2(handle(), &capture, nullptr, nullptr, nullptr, nullptr);
  return status == kCaptureImplicit || capture != kNotCapturing;
}

}  // namespace kiln::cuda
