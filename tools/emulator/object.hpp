// The emulator's stand-in for a cubin: a shared library for the host, behind its length.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "runtime/cuda/nvrtc.hpp"

namespace kiln {

/// The files of tools/emulator/device.
std::span<const cuda::Header> embedded_device_files();

namespace emulator {

/// Builds with the host's compiler, and returns nothing if that fails.
std::string build_object(const std::string& kernel, const std::string& source,
                         std::span<const cuda::Header> headers, std::string& log);

/// A handle from dlopen, or null.
void* load_object(const void* object);

/// Names all that an object depends on besides its source.
const std::string& object_format();

}  // namespace emulator
}  // namespace kiln
