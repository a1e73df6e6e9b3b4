#pragma once

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/dispatch/executable_table.hpp"
#include "runtime/workload/sizes.hpp"

namespace kiln::detail {

struct OperationState {
  /// Of an operation that was prepared for ranges.
  struct Ranged {
    explicit Ranged(Sizes all) : sizes(std::move(all)), table(sizes.count()) {}

    Sizes sizes;
    ExecutableTable table;
  };

  /// The executable's context is current.
  OperationState(Executable loaded, Int most_workspace_bytes, const std::shared_ptr<cuda::Account>& account,
                 std::unique_ptr<const Ranged> of_ranges = {});

  static const OperationState& of(const Operation& operation) { return *operation.state_; }

  /// That for the sizes of these arguments. It must not outlive this state.
  std::shared_ptr<const Executable> executable_for(const ValueAt& arguments) const;

  /// These throw unless there are as many values as a launch takes, or as many arguments.
  void check_count(std::size_t count) const;
  void check_argument_count(std::size_t count) const;

  /// As Operation::launch, with what `executable_for` gave.
  void launch(const Executable& chosen, const ValueAt& values, const Stream& stream,
              const Tensor* own_workspace = nullptr) const;

  Executable executable;  ///< For the last size of each range.
  std::vector<OutputSpec> outputs;
  Int workspace_bytes;
  std::shared_ptr<Allocation> workspace;
  std::unique_ptr<const Ranged> ranged;

 private:
  void check_workspace(const ValueAt& values, const Tensor& own) const;

  /// The stream's context. Throws unless the kernels are loaded there.
  cuda::Context& context_for(const Stream& stream) const;
};

}  // namespace kiln::detail
