// What the emulated driver's handles point to. Work runs as it is queued, unless it is being captured.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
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
  Status fault = kSuccess;           ///< As on a GPU, a kernel's fault ruins its context for good.
  OpaqueContext* primary = nullptr;  ///< Only a green context has one.

  const OpaqueContext& whole() const { return primary != nullptr ? *primary : *this; }
};

struct OpaqueGreenContext : OpaqueContext {
  unsigned sm_count = 0;
  std::thread::id holder = {};  ///< The one thread that may have it on its stack.
  int holds = 0;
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
  std::uint64_t capture_id = 0;
  bool is_capture_global = false;
  bool is_capture_ruined = false;
};

/// Held by every entry point that touches shared state.
std::unique_lock<std::recursive_mutex> lock_driver();

/// Returns `status`, whose name goes on with `report` from now on. A driver has no other way to say more.
cuda::Status with_report(cuda::Status status, const std::string& report);

cuda::ContextHandle current_context();
unsigned long long new_context_id();

/// Null for any other context.
cuda::GreenContext as_green(cuda::ContextHandle context);

/// Null for a default stream.
EmulatedStream* find_stream(cuda::StreamHandle handle);

/// Runs `work` now, or adds it to the stream's capture.
cuda::Status submit(cuda::StreamHandle handle, Work work);

/// For calls that the driver forbids during a global capture: ruins any, and returns the error.
cuda::Status check_unsafe_call();

/// For calls that cannot be captured, or that wait.
cuda::Status check_not_captured(cuda::StreamHandle handle);

}  // namespace kiln::emulator
