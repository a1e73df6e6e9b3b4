// The ways to run one step, and how a stored tuning refers to one of them.
#pragma once

#include "runtime/kernels/problem.hpp"

namespace kiln {

/// It refers to the program and the step, which must outlive it.
class StepCandidates {
 public:
  StepCandidates(const Program& program, const Step& step, const Target& target, const Options& options = {});

  /// The planner's own, best first.
  const Candidates& usual() const { return usual_; }

  /// The first, or the one that the option `candidate` asks for.
  Candidate untuned() &&;

  Candidate general() const;

  /// The usual ones, then what the planner gives under each Variation, and last the general one.
  Candidates all() const;

  bool is_tunable() const;

  /// Says which steps share a tuning: those that do the same work on extents within about a fifth of each
  /// other, and make the same choices untuned. It depends on no template's text.
  std::string shape_class() const;

  /// See `names_of`. Another step of the class may lack the candidate.
  std::optional<Candidate> named(const std::string& name) const;

 private:
  Candidates ask(bool is_general, const Variation& variation) const;

  const Program& program_;
  const Step& step_;
  Target target_;
  Options options_;
  Candidates usual_;
};

/// For each of `all`, a name that holds throughout its class: its launches' choices, and how many before it
/// made the same ones.
std::vector<std::string> names_of(const Candidates& candidates);

bool has_same_launches(const Candidate& x, const Candidate& y);

/// The general ones for any extents that the step could have.
Candidates general_candidates(const Program& program, const Step& step, const Target& target,
                              const Options& options);

}  // namespace kiln
