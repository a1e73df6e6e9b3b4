// From a signature to the launches that run it. Planning touches no file and needs no GPU.
#pragma once

#include "runtime/plan/candidates.hpp"

namespace kiln {

struct Plan {
  Program program;
  std::vector<Candidate> steps;  ///< The choice for each of the program's steps.

  /// The program's temporaries, followed by the scratch buffer.
  Int workspace_bytes = 0;

  /// That of each launch, in order.
  std::vector<const Kernel*> kernels() const;
};

/// Lowers and schedules.
Program program_for(const Signature& signature, const Target& target);

/// With the steps apart, as general kernels take them. `lowered` is what `lower` gave for the signature.
Program general_program(const Signature& signature, Program lowered);

/// From a class to the names of the candidates that `kiln tune` found fastest, one for each card that counts.
using Winners = std::map<std::string, std::vector<std::string>>;

/// A plan whose choices are still open, so that a caller can look up the winners of its classes first.
class Planning {
 public:
  Planning(const Signature& signature, const Target& target);
  Planning(const Planning&) = delete;
  Planning& operator=(const Planning&) = delete;

  /// Those of the steps to which a tuning could apply.
  std::vector<std::string> classes() const;

  /// Whether a step of that class has a candidate of that name.
  bool has(const std::string& shape_class, const std::string& name) const;

  /// Each step takes the first of its winners, and else its untuned choice.
  Plan finish(const Winners& winners) &&;

 private:
  Program program_;
  std::vector<StepCandidates> steps_;
};

Plan plan(const Signature& signature, const Target& target, const Winners& winners = {});

/// The kernels of each step's winners and of its untuned choice, and then the program's general ones. These
/// depend on its arguments' dtypes and ranks alone, since they take its steps one by one: which steps can be
/// fused depends on their shapes.
struct RequiredKernels {
  std::vector<Kernel> planned = {};
  std::vector<Kernel> general = {};
  std::set<int> needed_values;  ///< As in Program.
  std::set<std::string> tuned_classes = {};
};

RequiredKernels required_kernels(const Signature& signature, const Target& target,
                                 const Winners& winners = {});

/// For each step, the first candidate whose kernels are all at hand. Where a fused step has none, the same
/// for the steps one by one.
std::optional<Plan> plan_fallback(const Signature& signature, const Target& target,
                                  const std::function<bool(const Kernel&)>& is_at_hand);

}  // namespace kiln
