// From an op of a workload to its signatures, and back.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "kiln/size_range.hpp"
#include "runtime/workload/notation.hpp"
#include "runtime/workload/workload.hpp"

namespace kiln {

/// How the lengths of segments are spread, where they have to be drawn.
enum class Fill : std::uint8_t { uniform, equal, skewed };

/// An op's signatures: one for each combination of its variables' values, of which the last changes fastest.
class Sweep {
 public:
  /// Throws if the op is malformed. Like the errors of `operator[]`, that does not say where the op stands.
  explicit Sweep(const Op& written);

  /// It stops counting a little beyond kMostCombinations.
  Int size() const;
  Signature operator[](Int combination) const;

  Fill fill() const { return fill_; }

  /// The op's place, followed by the variables' values.
  std::string place_of(const Op& op, Int combination) const;

  /// As the op has it, with variables in it. Without a shape, `text` is all of it, and else the dtype.
  struct Parameter {
    std::string name;
    std::string text;
    std::optional<std::vector<std::string>> shape = {};
    std::vector<std::string> strides = {};
    int align = 0;
    bool is_constant = false;
  };

 private:
  Bindings bindings_of(Int combination) const;

  Signature common_;
  Fill fill_ = Fill::uniform;
  std::vector<Parameter> parameters_;
  std::vector<std::pair<std::string, Values>> variables_;
};

/// Null for an op that has no variables, which is found without parsing it, and for one that is malformed.
std::shared_ptr<const Sweep> find_sweep(const Op& op);

/// Throws if the ops have more than kMostCombinations together. It expands none, and passes over bad ones.
void check_size(const Workload& workload);

/// Visits each signature. An error, the visitor's too, says which one it was.
void expand(const Workload& workload, const std::function<void(const Signature&)>& visit);

/// An op that expands to this signature alone, or to all its sizes. It holds the definitions of its user
/// code.
std::string op_of(const Signature& signature, const SizeRanges& ranges = {});

}  // namespace kiln
