// The steps that `kiln tune` has to time: one for each class of shapes in a workload.
#pragma once

#include "runtime/workload/needs.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln::cli {

struct Contest {
  std::string shape_class;
  Signature signature;
  std::size_t step;
  Fill fill;
  std::string place;
};

/// In the workload's order. The last of a class stands for it, which in a rising sweep is the largest. An op
/// that cannot be planned adds to `problems`.
std::vector<Contest> contests_in(const Workload& workload, const Target& target,
                                 std::vector<Error>& problems);

/// A contest, planned. It refers to the contest's signature.
struct Field {
  Plan plan;
  Candidates candidates;

  Field(const Contest& contest, const Target& target);
};

/// The distinct kernels that the contests run.
Needs needs_of(const std::vector<Contest>& contests, const Target& target);

}  // namespace kiln::cli
