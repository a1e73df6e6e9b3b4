// Green contexts, which are partitions of a GPU's SMs.
#pragma once

#include "tests/support/application.hpp"

namespace kiln::test {

/// Prints why, and marks the run as skipped, unless the driver has green contexts and GPU 0 so many SMs.
bool can_partition_or_skip(unsigned sms, const cuda::Driver& used = driver());

/// A green context on GPU 0, and a stream in it. It must outlive the tensors on that stream.
class Partition {
 public:
  enum class Part { group, remainder };

  /// Splits off a group of at least `sms`. On an H100, the remainder of 120 is 12 SMs with no large cluster.
  explicit Partition(unsigned sms, Part part = Part::group, const cuda::Driver& used = driver());
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition();

  Stream stream() const { return Stream::wrap(stream_); }
  cuda::Context& context() const { return *cuda::Context::of(driver_, stream_); }

 private:
  const cuda::Driver& driver_;
  cuda::GreenContext green_ = nullptr;
  cuda::StreamHandle stream_ = nullptr;
};

}  // namespace kiln::test
