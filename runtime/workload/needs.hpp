// Plans a whole workload, for the distinct kernels that it needs.
#pragma once

#include <atomic>
#include <span>

#include "kiln/error.hpp"
#include "kiln/signature.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/workload.hpp"

namespace kiln {

struct Need {
  std::string name;
  std::string source;
  int arch = 0;
  bool is_general = false;  ///< No call of the workload runs it, but an unforeseen one may.

  /// The first call that needs it, and where that stands.
  Signature call;
  std::string place;
};

struct Needs {
  /// In the workload's order, whatever the threads, but with the general ones last.
  std::vector<Need> kernels;

  /// For each op that has any, its first.
  std::vector<Error> problems;

  std::set<std::string> tuned_classes;
};

/// Throws only if the workload is too large. Once `stop` is set, it returns what it has.
Needs needs_of(const Workload& workload, std::span<const Target> targets, const Winners& winners, int threads,
               const std::atomic<bool>* stop = nullptr);

}  // namespace kiln
