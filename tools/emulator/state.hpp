// What the emulated driver's handles point to. Work runs as it is queued, unless it is being captured.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "tools/emulator/exports.hpp"
#include "tools/emulator/status.hpp"

namespace kiln::emulator {

using Work = std::function<cuda::Status()>;

}  // namespace kiln::emulator

namespace kiln::cuda {

struct OpaqueContext {
  unsigned long long id;
  int device;
  Status fault = kSuccess;  ///< As on a GPU, a kernel's fault ruins its context for good.
};

struct OpaqueUserObject {
  std::shared_ptr<void> owned;
};

struct OpaqueGraph {
  std::vector<emulator::Work> work;
  std::vector<std::shared_ptr<void>> owned;
};

struct OpaqueGraphExec : OpaqueGraph {};

}  // namespace kiln::cuda

namespace kiln::emulator {

struct EmulatedStream {
  cuda::ContextHandle context;
  bool is_blocking;
  int priority;
  std::unique_ptr<cuda::OpaqueGraph> capture = {};
  bool is_capture_global = false;
  bool is_capture_ruined = false;
};

/// Held by every entry point that touches shared state.
std::unique_lock<std::recursive_mutex> lock_driver();

cuda::ContextHandle current_context();

/// Null for a default stream.
EmulatedStream* find_stream(cuda::StreamHandle handle);

/// Runs `work` now, or adds it to the stream's capture.
cuda::Status submit(cuda::StreamHandle handle, Work work);

/// For calls that the driver forbids during a global capture: ruins any, and returns the error.
cuda::Status check_unsafe_call();

/// For calls that cannot be captured, or that wait.
cuda::Status check_not_captured(cuda::StreamHandle handle);

}  // namespace kiln::emulator
