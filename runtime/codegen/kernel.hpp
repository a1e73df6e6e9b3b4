// A kernel as plain data, and its source.
#pragma once

#include <map>
#include <set>

#include "base/integers.hpp"
#include "runtime/ir/user_code.hpp"

namespace kiln {

/// All that a kernel's source depends on.
struct Kernel {
  std::string family;         ///< The folder of its template.
  std::string template_name;  ///< The template's file, without ".cuh" if it is Kiln's.
  std::string name;
  int threads = 0;
  int blocks_per_sm = 0;  ///< That its registers must leave room for; 0 lets the compiler choose.
  std::vector<std::pair<std::string, std::string>> types;
  std::vector<std::pair<std::string, Int>> constants;
  std::vector<std::string> formulas;   ///< Generated structs.
  std::set<std::string_view> headers;  ///< The templates that the formulas need.
  std::size_t parameter_bytes = 0;
  std::map<int, std::uint64_t> exact_words;  ///< Of the parameter, which are compiled in.
  bool has_fast_math = false;
  bool has_line_info = false;
  /// Programmatic dependent launch (PDL): it may start before the kernel ahead has ended.
  bool has_dependent_launch = false;

  std::size_t tensor_maps = 0;  ///< In a second parameter.
  bool needs_sm_90a = false;    ///< And so for no later chip.

  /// The functions that the formulas call, or the user's kernel that this is. They belong to the signature.
  std::vector<const detail::UserCodeState*> user_code;
  std::string user_unit;  ///< That kernel's parameters, its inclusion and its check.

  bool operator==(const Kernel&) const = default;
};

/// The lines by which a source asks for these, so that the source alone says what it compiles to.
constexpr std::string_view kLineInfoLine = "// Compile with --generate-line-info.\n";
constexpr std::string_view kFastMathLine = "// Compile with --use_fast_math.\n";
constexpr std::string_view kContractionLine = "// Compile with --fmad=true.\n";
constexpr std::string_view kDependentLaunchLine = "// Compile with -DKILN_DEPENDENT_LAUNCH.\n";
constexpr std::string_view kHopperLine = "// Compile for sm_90a.\n";

/// A translation unit that includes the kernel's template, followed by any files of the user's.
std::string render(const Kernel& kernel);

}  // namespace kiln
