#pragma once

#include <unordered_map>

#include "runtime/codegen/formula.hpp"

namespace kiln {

/// Writes the statements of one of a formula's functions. Equal work is written once.
class FunctionEmitter {
 public:
  /// Gives the code for a node that is not computed here, as loads and results never are, or else "".
  using Known = std::function<std::string(const Node&)>;

  FunctionEmitter(Formula& formula, Known known) : formula_(formula), known_(std::move(known)) {}

  /// Adds the statements that compute `node`, and returns the code that names its value.
  std::string name_of(const Node& node);

  void add(std::string statement) { statements_.push_back(std::move(statement)); }

  /// Ends with the statement that returns `pattern`, with the roots in its braces.
  void give(const Roots& roots, std::string_view pattern);

  /// The function `head`, whose body is the statements so far.
  std::string function(std::string_view head) const;

  /// The function `head`, which writes a chunk of each target at `at`, and of any fold's terms to `terms`.
  std::string storing_function(std::string_view head, const std::vector<Store>& stores,
                               const Fold* fold = nullptr);

  /// Runs before a storing function's loop over the elements.
  std::vector<std::string> preamble;

 private:
  void outline_if_long(const Roots& roots, int most_inlined);
  std::string filled(std::string_view pattern, const Roots& roots);
  std::string compute(const Node& node);

  Formula& formula_;
  Known known_;
  std::vector<std::string> statements_;
  std::unordered_map<const Node*, std::string> names_;
  std::unordered_map<std::string, std::string> names_by_code_;
};

}  // namespace kiln
