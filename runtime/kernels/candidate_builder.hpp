#pragma once

#include "runtime/kernels/problem.hpp"

namespace kiln {

/// Collects a candidate's launches in the order in which they run, and shares out its scratch buffer.
class CandidateBuilder {
 public:
  explicit CandidateBuilder(const Problem& problem);

  const Problem& problem() const { return problem_; }

  /// A contiguous tensor that starts on a cache line, and overlaps no other of the candidate's.
  View scratch(DType dtype, const Dims& shape);

  void add(Launch launch) { candidate_.launches.push_back(std::move(launch)); }

  struct Estimate {
    std::string reason;
    double microseconds;
  };

  /// Adds the launches of a helper step, such as a copy: the first candidate that `planner` gives.
  Estimate add_step(const Step& step, const std::function<Candidates(const Problem&)>& planner);

  /// The same with the planner of the step's kind.
  Estimate add_step(const Step& step);

  /// Adds to the candidate's reason and to its estimate.
  void explain(std::string_view reason, double microseconds = 0);

  /// The problem, for planners whose candidates go on from here. It refers to this builder.
  Problem rest() const;

  Candidate finish(std::string_view reason, double microseconds = 0);

 private:
  const Problem& problem_;
  Candidate candidate_;
};

}  // namespace kiln
