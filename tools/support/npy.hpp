// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "tools/support/host_array.hpp"

namespace kiln {

HostArray read_npy(const std::filesystem::path& path);

/// NumPy has no bf16 or fp8, so those are widened to f32, which holds them exactly.
void write_npy(const std::filesystem::path& path, const HostArray& array);

}  // namespace kiln
