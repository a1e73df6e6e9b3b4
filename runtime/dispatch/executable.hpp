#pragma once

#include "kiln/operation.hpp"
#include "runtime/compile/resolver.hpp"
#include "runtime/core/overlaps.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln {

/// A plan whose kernels are loaded in one context. All that is left to do is to fill in the relocations.
class Executable {
 public:
  /// What the kernels were planned for, of an argument or an output.
  struct Expected {
    std::string name;
    Buffer::Role role;
    DType dtype;
    Layout layout;
    int align;
    bool is_written;

    bool operator==(const Expected&) const = default;
  };

  /// The context is current.
  Executable(const Signature& signature, Resolved resolved, cuda::Context& context,
             const cuda::StatusWord& status);

  cuda::Context& context() const { return *context_; }
  Int workspace_bytes() const { return workspace_bytes_; }
  int kernel_count() const { return static_cast<int>(kernels_.size()); }
  bool is_fallback() const { return is_fallback_; }

  /// The parameters, then the outputs.
  const std::vector<Expected>& values() const { return values_; }
  std::span<const Expected> outputs() const { return std::span(values_).subspan(parameter_count_); }

  /// The size of a cluster that it launches and that the context's SMs cannot hold, if there is one.
  std::optional<int> cluster_too_large() const;

  /// What the plan depends on among a call's integers: the frozen ones, and the count and phase of each
  /// launch index.
  Dims decisive_integers(const IntegerAt& arguments) const;
  const Dims& planned_integers() const { return planned_integers_; }

  /// The arguments whose values are the first of those.
  const std::vector<int>& frozen() const { return frozen_; }

  /// Whether the plan holds for two values that overlap so.
  bool allows(const OverlappingPair& pair) const;

  /// About how much of the host's memory it holds.
  Int host_bytes() const;

  /// Lets `visit` read and change each word that may depend on an extent.
  void visit_numbers(const std::function<void(std::uint64_t&)>& visit);

  /// The context is current, and `values` match the signature. Throws before it queues anything if one that
  /// is written is read-only, or if an index is out of range.
  void launch(const ValueAt& values, cuda::Address workspace, cuda::StreamHandle stream) const;

  bool operator==(const Executable&) const = default;

 private:
  struct LoadedKernel {
    cuda::Function function;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    int shared_bytes;
    int cluster;
    bool is_dependent;
    std::string action;

    /// A relocation's source is the index of a value, or kScratchBuffer for the workspace.
    Parameters parameters;

    bool operator==(const LoadedKernel&) const = default;
  };

  class Filler;

  Parameters resolve_relocations(Parameters parameters, const Program& program, const Step& step,
                                 const cuda::StatusWord& status);
  Parameters::Relocation resolve_source(Parameters::Relocation relocation, const Program& program) const;

  cuda::Context* context_;
  std::vector<LoadedKernel> kernels_;
  std::vector<Expected> values_;
  int parameter_count_;
  Int workspace_bytes_;
  bool is_fallback_;
  std::vector<OverlappingPair> overlaps_;  // Those that were declared, in order.
  Dims planned_integers_;
  std::vector<int> passed_terms_;  // Those of the arithmetic that kernels take.

  // These are as in Program.
  std::vector<int> frozen_;
  std::set<std::pair<int, DType>> narrowed_;
  Arithmetic arithmetic_;
  std::vector<LaunchIndex> indices_;
  std::map<int, Window> windows_;  // By buffer.
};

/// Throw if a tensor is known to lie on another GPU than the one that the call runs on.
void check_device(int running_on, int device, std::string_view name);
void check_device(const cuda::Context& context, const Tensor& tensor, std::string_view name);

}  // namespace kiln
