#include "runtime/workload/needs.hpp"

#include <mutex>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/workload/canonical.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

// Enough to make a thread's turn at the lock a small part of its time.
constexpr Int kBatchSize = 64;

// Neighbouring combinations of one op.
struct Batch {
  std::size_t op;
  std::shared_ptr<const Sweep> sweep;  // Null until a thread takes the batch, if it is all of the op.
  Int first = 0;
};

// What threads find in any order, kept so that the earliest in the workload counts.
class Findings {
 public:
  // Whether it is general, the batch, and its number in that.
  using Rank = std::tuple<bool, Int, std::size_t>;

  void add(Int batch, std::vector<Need> needs) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < needs.size(); ++i) {
      const Rank rank = {needs[i].is_general, batch, i};
      const auto [known, is_new] = kernels_.try_emplace(std::to_string(needs[i].arch) + needs[i].source);
      if (is_new || rank < known->second.first) known->second = {rank, std::move(needs[i])};
    }
  }

  void add(std::size_t op, Int combination, const std::string& place, const Error& error) {
    const std::scoped_lock lock(mutex_);
    Problem& problem = problems_.try_emplace(op, Problem{combination, 0, place, error}).first->second;
    if (combination < problem.first) problem = {combination, problem.count, place, error};
    ++problem.count;
  }

  void add(std::set<std::string>& tuned_classes) {
    if (tuned_classes.empty()) return;
    const std::scoped_lock lock(mutex_);
    tuned_classes_.merge(tuned_classes);
  }

  Needs in_order() && {
    std::map<Rank, Need> ranked;
    for (auto& [key, kernel] : kernels_) ranked.insert(std::move(kernel));
    Needs needs;
    needs.tuned_classes = std::move(tuned_classes_);
    for (auto& [rank, need] : ranked) needs.kernels.push_back(std::move(need));
    for (const auto& [op, problem] : problems_) {
      const std::string others = problem.count > 1 ? formatted(", and {} more", problem.count - 1) : "";
      needs.problems.emplace_back(problem.error.code(),
                                  formatted("{}{}: {}", problem.place, others, problem.error.what()));
    }
    return needs;
  }

 private:
  struct Problem {
    Int first;
    Int count;
    std::string place;
    Error error;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, std::pair<Rank, Need>> kernels_;
  std::map<std::size_t, Problem> problems_;
  std::set<std::string> tuned_classes_;
};

// A recording has a great many ops and no sweeps, so those without variables are left for the threads to
// read.
std::vector<Batch> batches_of(const Workload& workload) {
  std::vector<Batch> batches;
  for (std::size_t op = 0; op < workload.size(); ++op) {
    const auto sweep = find_sweep(workload[op]);
    for (Int first = 0; first < (sweep ? sweep->size() : 1); first += kBatchSize) {
      batches.push_back({op, sweep, first});
    }
  }
  return batches;
}

std::vector<Need> plan_batch(const Op& op, const Batch& batch, std::span<const Target> targets,
                             const Winners& winners, Findings& findings) {
  const auto sweep = batch.sweep ? batch.sweep : std::make_shared<Sweep>(op);
  std::vector<Need> needs;
  std::vector<std::tuple<Kernel, int, bool>> seen;
  for (Int i = batch.first; i < std::min(batch.first + kBatchSize, sweep->size()); ++i) {
    try {
      const Signature signature = (*sweep)[i];
      check_arguments_are_used(signature);
      for (const Target& target : targets) {
        RequiredKernels required = required_kernels(signature, target, winners);
        findings.add(required.tuned_classes);
        for (const bool is_general : {false, true}) {
          for (Kernel& kernel : is_general ? required.general : required.planned) {
            if (std::find(seen.begin(), seen.end(), std::tie(kernel, target.arch, is_general)) !=
                seen.end()) {
              continue;
            }
            needs.push_back({kernel.name, render(kernel), target.arch, is_general,
                             canonical_signature(signature, required.needed_values), sweep->place_of(op, i)});
            seen.emplace_back(std::move(kernel), target.arch, is_general);
          }
        }
      }
    } catch (const Error& error) {
      findings.add(batch.op, i, sweep->place_of(op, i), error);
    }
  }
  return needs;
}

}  // namespace

Needs needs_of(const Workload& workload, std::span<const Target> targets, const Winners& winners, int threads,
               const std::atomic<bool>* stop) {
  check_size(workload);
  const std::vector<Batch> batches = batches_of(workload);
  Findings findings;
  in_parallel(std::ssize(batches), threads, [&](Int number) {
    if (stop != nullptr && *stop) return;
    const Batch& batch = batches[number];
    try {
      findings.add(number, plan_batch(workload[batch.op], batch, targets, winners, findings));
    } catch (const Error& error) {
      findings.add(batch.op, 0, workload[batch.op].place, error);
    }
  });
  return std::move(findings).in_order();
}

}  // namespace kiln
