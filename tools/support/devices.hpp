#pragma once

#include "kiln/runtime.hpp"

namespace kiln {

/// `settings` with the emulator, which lies in ../lib from the program, as the driver and the compiler.
/// A compiler that is turned off stays off.
Settings with_emulator(Settings settings);

/// Why `settings` reach no GPU; empty if they do.
std::string why_no_gpu(const Settings& settings);

/// As "NVIDIA H100 80GB HBM3 (sm_90)".
std::string describe_device(const Settings& settings);

bool is_emulated(const Settings& settings);

}  // namespace kiln
