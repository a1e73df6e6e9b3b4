#pragma once

#include "kiln/runtime.hpp"

namespace kiln {

/// `settings` with the emulator, which lies in ../lib from the program, as the driver and the compiler.
/// A compiler that is turned off stays off.
Settings with_emulator(Settings settings);

/// Has the emulator present the first of these architectures that it can, unless its default is among them.
/// It must come before the emulator's first use.
void choose_emulated_arch(const std::vector<std::string>& archs);

/// Why `settings` reach no GPU; empty if they do.
std::string why_no_gpu(const Settings& settings);

/// As "NVIDIA H100 80GB HBM3 (sm_90)".
std::string describe_device(const Settings& settings);

bool is_emulated(const Settings& settings);

}  // namespace kiln
