#pragma once

#include "kiln/operation.hpp"
#include "runtime/compile/resolver.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln {

/// Gives the arguments by index, followed by the outputs.
using ValueAt = std::function<const Value&(int)>;

/// A plan whose kernels are loaded in one context. All that is left to do is to fill in the relocations.
class Executable {
 public:
  /// The context is current.
  Executable(const Signature& signature, Resolved resolved, cuda::Context& context,
             const cuda::StatusWord& status);

  cuda::Context& context() const { return context_; }
  /// Without its steps, which take most of the memory.
  const Program& program() const { return program_; }
  const std::vector<OutputSpec>& outputs() const { return outputs_; }
  Int workspace_bytes() const { return workspace_bytes_; }
  int kernel_count() const { return static_cast<int>(kernels_.size()); }
  bool is_fallback() const { return is_fallback_; }

  /// The buffer that each value stands for: the parameters, then the outputs.
  const std::vector<int>& value_buffers() const { return value_buffers_; }

  /// The size of a cluster that it launches and that the context's SMs cannot hold, if there is one.
  std::optional<int> cluster_too_large() const;

  /// The values that it writes to.
  const std::vector<int>& written_values() const { return written_values_; }

  /// What the plan depends on among a call's integers: the frozen ones, and the count and phase of each
  /// launch index.
  Dims decisive_integers(const IntegerAt& arguments) const;
  const Dims& planned_integers() const { return planned_integers_; }

  /// About how much of the host's memory it holds.
  Int host_bytes() const;

  /// The context is current, and `values` match the signature. Throws before it queues anything if one that
  /// is written is read-only, or if an index is out of range.
  void launch(const ValueAt& values, cuda::Address workspace, cuda::StreamHandle stream) const;

 private:
  struct LoadedKernel {
    cuda::Function function;
    cuda::LaunchConfig config;
    int cluster;
    bool is_dependent;
    std::string action;

    /// A relocation's source is the index of a value, or kScratchBuffer for the workspace.
    Parameters parameters;
  };

  Parameters resolve_relocations(Parameters parameters, const Step& step, const cuda::StatusWord& status);
  Parameters::Relocation resolve_source(Parameters::Relocation relocation) const;

  cuda::Context& context_;
  Program program_;
  std::vector<OutputSpec> outputs_;
  std::vector<int> value_buffers_;
  std::vector<int> written_values_;
  std::vector<LoadedKernel> kernels_;
  Int workspace_bytes_ = 0;
  std::vector<int> passed_terms_;  // Those of the program's arithmetic that kernels take.
  Dims planned_integers_;
  bool is_fallback_ = false;
};

/// Throw if a tensor is known to lie on another GPU than the one that the call runs on.
void check_device(int running_on, int device, std::string_view name);
void check_device(const cuda::Context& context, const Tensor& tensor, std::string_view name);

}  // namespace kiln
