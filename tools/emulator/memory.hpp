// The emulated device's memory: host memory whose bounds are known.
#pragma once

#include <cstddef>

#include "runtime/cuda/api.hpp"

namespace kiln::emulator {

/// Filled with a pattern that is a NaN in every float dtype. 0 if the device is full.
cuda::Address allocate(std::size_t bytes, int device);

/// False unless `address` came from allocate.
bool release(cuda::Address address);

bool is_allocated(cuda::Address address, std::size_t bytes);

/// The device that the memory was allocated for, or -1.
int device_at(cuda::Address address);

std::size_t allocated_bytes();

}  // namespace kiln::emulator
