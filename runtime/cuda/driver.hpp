#pragma once

#include <string>
#include <string_view>

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

/// A loaded and initialised driver that has at least one GPU.
struct Driver : DriverApi {
  std::string path;
  std::string object_format;
  int version = 0;  ///< 13000 for CUDA 13.0.
  int device_count = 0;

  /// Loads `setting`, or else KILN_DRIVER, or else libcuda.so.1. Drivers are never unloaded.
  static const Driver& load(const std::string& setting);

  /// Throws unless `status` is success. `action` completes "could not ...".
  void check(Status status, std::string_view action) const {
    if (status != kSuccess) throw_failure(status, action);
  }

  std::string status_name(Status status) const;
  int major_version() const { return version / 1000; }

  /// The device with this ordinal.
  int device(int ordinal) const;
  int attribute(int device, int which) const;
  int arch(int device) const { return (10 * attribute(device, kMajorArch)) + attribute(device, kMinorArch); }
  std::string device_name(int device) const;

 private:
  [[noreturn]] void throw_failure(Status status, std::string_view action) const;
};

}  // namespace kiln::cuda
