// The emulator's stand-in for a cubin: a shared library for the host, behind its length.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/nvrtc.hpp"
#include "tools/emulator/device/machine.cuh"

namespace kiln {

/// The files of tools/emulator/device.
std::span<const cuda::Header> embedded_device_files();

namespace emulator {

/// Builds with the host's compiler, and returns nothing if that fails.
std::string build_object(const std::string& kernel, const std::string& source,
                         std::span<const cuda::Header> headers, std::string& log);

/// One loading of an object. Its variables are one block's shared memory.
struct Instance {
  void (*entry)(void* const* parameters);
  char* shared_memory;  ///< The dynamic part.
};

/// An object that has been loaded. The constructor and `instance` throw if it cannot be.
class Kernel {
 public:
  Kernel(const void* object, const Machine& machine);

  const std::string& name() const { return name_; }
  const std::vector<int>& parameter_sizes() const { return parameter_sizes_; }

  /// Blocks that run side by side need one each.
  const Instance& instance(std::size_t number);

 private:
  void* load();

  const Machine* machine_;
  std::string library_;
  std::string name_;
  std::vector<int> parameter_sizes_;
  std::deque<Instance> instances_;
};

/// Names all that an object depends on besides its source.
const std::string& object_format();

}  // namespace emulator
}  // namespace kiln
