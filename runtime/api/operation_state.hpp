#pragma once

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/dispatch/executable.hpp"

namespace kiln::detail {

struct OperationState {
  /// The executable's context is current.
  OperationState(const Signature& signature, Executable loaded,
                 const std::shared_ptr<cuda::Account>& account);

  static const OperationState& of(const Operation& operation) { return *operation.state_; }

  const Buffer& buffer_of(std::size_t value) const {
    return executable.program().buffers[executable.value_buffers()[value]];
  }

  /// Throws unless the values are what the kernels were planned for.
  void check(std::span<const Value> values) const;
  void check_count(std::size_t count) const;
  void check_workspace(std::span<const Value> values, const Tensor& own) const;

  /// The stream's context. Throws unless the kernels are loaded there.
  cuda::Context& context_for(const Stream& stream) const;

  Executable executable;
  std::shared_ptr<Allocation> workspace;

 private:
  void check_tensor(const Buffer& buffer, const Tensor& tensor) const;

  /// Two tensors of which at least one is written, and that were not declared to overlap freely.
  struct Separation {
    std::size_t first;
    std::size_t second;
    bool may_share_address;
  };

  std::vector<Separation> separations_;
  std::vector<std::pair<int, Int>> frozen_values_;
};

}  // namespace kiln::detail
