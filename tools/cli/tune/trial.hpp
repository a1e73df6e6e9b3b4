// Runs the candidates for one step of a program, on tensors of its own.
#pragma once

#include "runtime/dispatch/executable.hpp"
#include "runtime/workload/sweep.hpp"
#include "tools/support/host_array.hpp"
#include "tools/support/timer.hpp"

namespace kiln::cli {

class Trial {
 public:
  /// The steps before `step` run as `plan` says, to give it its inputs. The last candidate is the general
  /// one.
  Trial(Runtime& runtime, Stopwatch& stopwatch, const Signature& signature, const Plan& plan,
        std::size_t step, const Candidates& candidates, Fill fill);

  /// For each candidate, how many elements differ from the general one's by more than rounding explains.
  std::vector<Int> check() const;

  /// The microseconds of each.
  std::vector<double> time() const;

 private:
  /// The values of a launch, and for each tensor among them all its memory, as a row.
  struct Set {
    std::vector<Value> values;
    std::map<int, Tensor> rows;  ///< By buffer.
  };

  enum class Data : bool { coarse, normal };

  Executable load(Plan plan) const;
  Set allocate() const;
  void repeat(const HostArray& pattern, const Tensor& row) const;
  void start(Data data) const;
  void constrain(int index) const;
  Tensor row_of(int index) const;
  void launch(const Executable& executable, const Set& set) const;
  std::vector<Tensor> written_rows() const;
  std::vector<Tensor> copies_of(const std::vector<Tensor>& rows) const;
  Int count_differences(const Tensor& got, const Tensor& wanted) const;

  Runtime& runtime_;
  Stopwatch& stopwatch_;
  const Signature& signature_;
  const Program& program_;
  const Step& step_;
  const Fill fill_;
  Executable earlier_steps_;
  std::vector<Executable> candidates_;
  Tensor workspace_;
  Set first_set_;
};

}  // namespace kiln::cli
