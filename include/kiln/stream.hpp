#pragma once

#include <memory>

namespace kiln {

namespace detail {
struct StreamOwner;
}

/// A handle to a CUDA stream. Copies name the same stream.
class Stream {
 public:
  /// The legacy default stream of the current context.
  Stream() = default;

  /// Borrows a CUstream or cudaStream_t. It must outlive the tensors that are allocated or recorded on it;
  /// they keep `owner` alive.
  static Stream wrap(void* handle, const std::shared_ptr<void>& owner = {}) {
    return Stream({owner, handle});
  }

  /// The CUstream.
  void* handle() const { return handle_.get(); }

 private:
  friend class Runtime;
  friend struct detail::StreamOwner;
  explicit Stream(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<void> handle_;
};

}  // namespace kiln
