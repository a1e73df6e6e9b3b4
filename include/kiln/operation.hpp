#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/signature.hpp"

namespace kiln {

namespace detail {
struct OperationState;
}

struct OutputSpec {
  std::string name;
  TensorSpec spec;
};

/// A program that is compiled and loaded for one signature, or for ranges of its sizes, in one context. It
/// may outlive its runtime.
class KILN_API Operation {
 public:
  // Moving copies, so that no operation is ever without a value.
  Operation(const Operation&) = default;
  Operation& operator=(const Operation&) = default;
  ~Operation() = default;

  /// The tensors that the program creates, in the order of their first assignment. With ranges, they are
  /// those of the last sizes.
  const std::vector<OutputSpec>& outputs() const;

  /// Those for the sizes of these arguments.
  std::vector<OutputSpec> outputs_for(std::span<const Value> arguments) const;

  std::size_t workspace_bytes() const;

  /// Queues the kernels, and never compiles, allocates or waits. `values` are the arguments in the order
  /// they were prepared in, followed by outputs(). A dtype, shape, stride, alignment or overlap that the
  /// operation was not prepared for is refused.
  ///
  /// Launches share the operation's workspace. Those that may run at the same time each pass their own:
  /// a contiguous tensor of workspace_bytes() or more, aligned to 16 bytes.
  void launch(std::span<const Value> values, const Stream& stream = {},
              const Tensor* workspace = nullptr) const;

  void launch(std::initializer_list<Value> values, const Stream& stream = {},
              const Tensor* workspace = nullptr) const {
    launch(std::span(values.begin(), values.size()), stream, workspace);
  }

 private:
  friend class Runtime;
  friend struct detail::OperationState;
  explicit Operation(std::shared_ptr<const detail::OperationState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::OperationState> state_;
};

}  // namespace kiln
