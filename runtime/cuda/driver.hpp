#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

struct Driver : DriverApi {
  std::string path;
  std::string object_format;
  int version = 0;  ///< 13000 for CUDA 13.0.

  /// Loads `setting`, or else KILN_DRIVER, or else libcuda.so.1. Drivers are never unloaded.
  static const Driver& load_without_starting(const std::string& setting);
  static const Driver& load(const std::string& setting);

  /// Throws unless there is a GPU. After this, no child of a fork can use the driver.
  void start() const {
    if (starter_ == 0) start_once();
  }

  /// The architecture of the GPU with this ordinal. Unless the driver has started, a child process finds it.
  int arch_without_starting(int ordinal) const;

  /// Throws unless `status` is success. `action` completes "could not ...".
  void check(Status status, std::string_view action) const {
    if (status != kSuccess) throw_failure(status, action);
  }

  std::string status_name(Status status) const;
  int major_version() const { return version / 1000; }

  int device_count() const;

  /// The device with this ordinal.
  int device(int ordinal) const;
  int attribute(int device, int which) const;
  int arch(int device) const { return (10 * attribute(device, kMajorArch)) + attribute(device, kMinorArch); }
  std::string device_name(int device) const;

  /// The GPU that the memory was allocated for. Nothing if the driver does not know the address.
  std::optional<int> device_at(Address address) const;

  /// As "NVIDIA H100 80GB HBM3, 132 SMs". Cards of one model share their tunings.
  std::string model(int device) const {
    return device_name(device) + ", " + std::to_string(attribute(device, kSmCount)) + " SMs";
  }

 private:
  [[noreturn]] void throw_failure(Status status, std::string_view action) const;
  void start_once() const;

  mutable std::atomic<int> starter_ = 0;  ///< The process.
};

}  // namespace kiln::cuda
