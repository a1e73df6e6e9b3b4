#pragma once

#include <mutex>

#include "kiln/graph.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln::detail {

struct GraphState {
  /// The stream's context is current. C and Python have these two in place of Runtime::capture.
  static void begin_capture(const cuda::Context& context, const Stream& stream);
  static Graph end_capture(cuda::Context& context, const Stream& stream);

  explicit GraphState(cuda::Context& home) : context(home) {}
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;
  ~GraphState();

  cuda::Context& context;
  cuda::GraphExec exec = nullptr;
  std::mutex mutex;  ///< The driver lets one thread at a time use a graph.
};

}  // namespace kiln::detail
