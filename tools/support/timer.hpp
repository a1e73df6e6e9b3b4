// Times work on the GPU, by the method of docs/performance.md.
#pragma once

#include "kiln/kiln.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln {

/// How many copies of `bytes` it takes to keep L2 from serving them.
std::size_t sets_to_rotate(std::int64_t bytes);

/// It has a stream of its own, whose context is current while it lives.
class Stopwatch {
 public:
  struct Rival {
    int kernels;  ///< That one launch queues.

    /// `turn` counts all launches, so that they can rotate through sets of tensors.
    std::function<void(std::size_t turn)> launch;
  };

  explicit Stopwatch(Runtime& runtime);

  const Stream& stream() const { return stream_; }
  cuda::Context& context() const { return scope_.context(); }

  /// A launch's microseconds, for each. They take turns, in rounds of about `round_microseconds` each; those
  /// that are far behind the fastest after one launch drop out.
  std::vector<double> time(const std::vector<Rival>& rivals, double round_microseconds = 10'000);

  /// `values` are those of Operation::launch, contiguous, and may be overwritten.
  double time(const Operation& operation, const std::vector<Value>& values);

  /// The bytes that a large copy reads and writes in a microsecond.
  double copy_bandwidth();

  /// Of contiguous tensors. It needs no kernel.
  void copy(const Tensor& to, const Tensor& from) const;
  Tensor copy_of(const Tensor& tensor) const;

 private:
  double time_round(const Rival& rival, std::int64_t launches);

  Runtime& runtime_;
  Stream stream_;
  cuda::ContextScope scope_;
  std::size_t turn_ = 0;
};

}  // namespace kiln
