#pragma once

#include <memory>

#include "kiln/export.h"
#include "kiln/stream.hpp"

namespace kiln {

namespace detail {
struct GraphState;
}

/// Work that Runtime::capture has recorded, with its scalars, shapes and addresses. It owns what was
/// allocated during the capture, and may outlive its stream and its runtime.
class KILN_API Graph {
 public:
  // Moving copies, so that no graph is ever without a value.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  ~Graph() = default;

  /// Queues all of the work, in one call of the driver. The tensors that it was given must still exist.
  void replay(const Stream& stream = {}) const;

 private:
  friend struct detail::GraphState;
  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::GraphState> state_;
};

}  // namespace kiln
