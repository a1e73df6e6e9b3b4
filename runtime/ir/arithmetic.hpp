// A program's arithmetic on its integer arguments. The host works it out at each launch, so that a new value
// needs no new plan.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/ir/host_number.hpp"

namespace kiln {

/// An integer or bool scalar that the host can work out, while a program is lowered.
struct HostScalar {
  HostNumber value;              ///< For the signature's arguments.
  std::set<int> arguments = {};  ///< Those that go into it.
  bool has_extent = false;       ///< Whether an extent does.
  bool is_computed = false;      ///< False for a lone literal, extent or argument.
  std::optional<int> term = {};  ///< Of the program's Arithmetic, if it is computed from arguments.
};

/// Gives an integer argument's value by its number.
using IntegerAt = std::function<Int(int)>;

/// A list of terms, each of which may use those before it.
class Arithmetic {
 public:
  HostScalar call(HostFunction function, const std::vector<const HostScalar*>& operands);

  /// Equal arithmetic gives the same term.
  int term_of(const HostScalar& scalar);

  /// The value of every term.
  std::vector<HostNumber> evaluate(const IntegerAt& arguments) const;

  std::size_t size() const { return terms_.size(); }

  /// Without what it takes to find equal terms.
  Arithmetic finished() && {
    places_.clear();
    return std::move(*this);
  }

  void visit_constants(const std::function<void(HostNumber&)>& visit) {
    for (Term& term : terms_) visit(term.constant);
  }

  bool operator==(const Arithmetic&) const = default;

 private:
  struct Term {
    HostFunction function = nullptr;
    std::array<int, 3> operands = {};
    std::optional<int> argument = {};
    HostNumber constant = {};

    bool operator==(const Term&) const = default;
  };

  int add(const Term& term);

  std::vector<Term> terms_;
  std::map<std::tuple<std::uintptr_t, std::array<int, 3>, std::optional<int>, HostNumber>, int> places_;
};

/// An index or a slice whose position is arithmetic on arguments, as in `x[i]` or `x[i:i + 8]`.
struct LaunchIndex {
  int start;                ///< A term, as is the next.
  std::optional<int> stop;  ///< Only a slice has it.
  Int step;                 ///< Above 0.
  Int extent;               ///< Of the axis.

  /// What a launch picks. A position that is out of range or undefined has a count of 0.
  struct Pick {
    Int first = 0;
    Int count = 0;

    bool operator==(const Pick&) const = default;
  };

  Pick planned = {};
  /// The kernels depend on which power of two, up to this, divides `first`, since that decides alignment.
  int phases = 1;
  std::string text = {};  ///< For messages.

  Pick pick(const HostNumber& start_value, const HostNumber& stop_value) const;
  Pick pick(const std::vector<HostNumber>& terms) const {
    return pick(terms[start], terms[stop.value_or(start)]);
  }
  int phase_of(const Pick& picked) const { return power_of_two_in(picked.first, phases); }

  /// The first position. Throws unless the planned kernels can serve it.
  Int checked_first(const std::vector<HostNumber>& terms) const;

  bool operator==(const LaunchIndex&) const = default;
};

}  // namespace kiln
