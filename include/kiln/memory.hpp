#pragma once

#include <cstddef>
#include <cstdint>

#include "kiln/stream.hpp"

namespace kiln {

/// The application's own source of device memory, in place of Kiln's pool. It is called on any thread, with
/// the stream's context current, and never with a stream that is being captured. For a stream of a green
/// context, the primary context may be current instead.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// For work that is queued on `stream` from now on. It is aligned to 16 bytes or more, or null if there is
  /// none.
  virtual void* allocate(std::size_t bytes, int device, const Stream& stream) = 0;

  /// Work that is already queued on `stream`, which is the one that it was allocated on, may still use it.
  virtual void deallocate(void* pointer, std::size_t bytes, int device, const Stream& stream) noexcept = 0;
};

/// What one runtime has allocated on one GPU.
struct MemoryUsage {
  std::int64_t bytes = 0;       ///< In tensors, workspaces and graphs.
  std::int64_t peak_bytes = 0;  ///< The most that `bytes` has been.
  std::int64_t pool_bytes = 0;  ///< What the pool that all runtimes share holds of the GPU, in use or idle.
};

}  // namespace kiln
