// What planners give: plain data that says which kernels to launch, and how. No GPU is needed for it.
#pragma once

#include <map>
#include <optional>

#include "runtime/language/program.hpp"
#include "runtime/plan/parameters.hpp"
#include "runtime/plan/target.hpp"

namespace kiln {

/// All that a kernel's source depends on.
struct Kernel {
  std::string family;  ///< The template's file, without ".cuh" if it is Kiln's.
  std::string name;
  int threads = 0;
  int blocks_per_sm = 0;  ///< That its registers must leave room for; 0 lets the compiler choose.
  std::vector<std::pair<std::string, std::string>> types;
  std::vector<std::pair<std::string, Int>> constants;
  std::vector<std::string> formulas;   ///< Generated structs.
  std::set<std::string_view> headers;  ///< Of templates/prelude, for the formulas.
  std::size_t parameter_bytes = 0;
  std::map<int, std::uint64_t> exact_words;  ///< Of the parameter, which are compiled in.
  bool has_fast_math = false;
  bool has_line_info = false;
  bool has_dependent_launch =
      false;  ///< It may start before the kernel ahead has ended, and lets the next start.

  std::size_t tensor_maps = 0;  ///< In a second parameter.
  bool is_for_hopper = false;   ///< And so for no later chip.

  /// The functions that the formulas call, or the user's kernel that this is. They belong to the signature.
  std::vector<const detail::UserCodeState*> user_code;
  std::string user_unit;  ///< That kernel's parameters, its inclusion and its check.

  bool operator==(const Kernel&) const = default;
};

/// A view that a kernel moves in pieces of fewer than 16 bytes.
struct NarrowAccess {
  View view;
  int bytes;
  int chunk_bytes;  ///< What a thread takes of the view at once.
};

struct Launch {
  Kernel kernel;
  Int blocks = 0;
  int cluster = 1;             ///< Blocks in each.
  bool is_persistent = false;  ///< Any number of clusters can do the work, and it wants one block an SM.
  int shared_bytes = 0;
  Parameters parameters;

  /// That of a user's kernel, whose blocks and threads may lie along three axes.
  std::optional<std::pair<UserLaunch::Triple, UserLaunch::Triple>> grid_and_block;

  /// For `kiln inspect`. The first says why, of some of the constants, by their places among them.
  std::vector<std::pair<std::size_t, const char*>> reasons;
  std::vector<NarrowAccess> narrow_accesses;

  /// The plan is for any card of the architecture, and only this depends on the one at hand.
  Int blocks_on(int sm_count) const {
    return is_persistent ? std::min(blocks, Int{std::max(sm_count / cluster, 1)} * cluster) : blocks;
  }
};

/// One way to run a step.
struct Candidate {
  std::string reason;
  std::vector<Launch> launches;
  Int scratch_bytes = 0;
};

/// Best first.
using Candidates = std::vector<Candidate>;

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

/// From a class of shapes to the names of the candidates that `kiln tune` found fastest: one for each card
/// that counts. candidates.hpp defines both.
using Winners = std::function<std::vector<std::string>(const std::string& shape_class)>;

/// Each step takes the first of its winners, and else its untuned choice.
Plan plan(const Signature& signature, const Target& target, const Winners& winners = {});

/// The kernels of each step's winners and of its untuned choice, and then the program's general ones. These
/// depend on its arguments' dtypes and ranks alone, since they take its steps one by one: which steps can be
/// fused depends on their shapes.
struct Provision {
  std::vector<Kernel> planned = {};
  std::vector<Kernel> general = {};
  std::set<int> needed_values;  ///< As in Program.
  std::set<std::string> tuned_classes = {};
};

Provision provision_for(const Signature& signature, Target target, const Winners& winners = {});

/// For each step, the first candidate whose kernels are all at hand. Where a fused step has none, the same
/// for the steps one by one.
std::optional<Plan> plan_fallback(const Signature& signature, Target target,
                                  const std::function<bool(const Kernel&)>& is_at_hand);

/// The lines by which a source asks for these, so that the source alone says what it compiles to.
constexpr std::string_view kLineInfoLine = "// Compile with --generate-line-info.\n";
constexpr std::string_view kFastMathLine = "// Compile with --use_fast_math.\n";
constexpr std::string_view kContractionLine = "// Compile with --fmad=true.\n";
constexpr std::string_view kDependentLaunchLine = "// Compile with -DKILN_DEPENDENT_LAUNCH.\n";
constexpr std::string_view kHopperLine = "// Compile for sm_90a.\n";

/// A translation unit that includes the kernel's template, followed by any files of the user's.
std::string render(const Kernel& kernel);

}  // namespace kiln
