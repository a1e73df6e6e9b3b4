// NumPy's .npy files.
#pragma once

#include <filesystem>
#include <optional>

#include "tools/support/host_array.hpp"

namespace kiln {

/// With a `dtype` of reals, a file of other reals is rounded to it. NumPy has no bf16 or fp8, so for those a
/// file of integers or raw bytes of the same size is taken as their bits.
HostArray read_npy(const std::filesystem::path& path, std::optional<DType> dtype = {});

/// NumPy has no bf16 or fp8, so those are widened to f32, which holds them exactly.
void write_npy(const std::filesystem::path& path, const HostArray& array);

}  // namespace kiln
