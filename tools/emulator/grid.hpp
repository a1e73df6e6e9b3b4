// Runs a kernel's blocks one after another, with a fiber for each thread.
#pragma once

#include "runtime/cuda/api.hpp"
#include "tools/emulator/device/machine.cuh"

namespace kiln::emulator {

using Entry = void (*)(void* const* parameters);

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kMostSharedBytes = 163 * 1024;

/// What each loaded kernel's `kiln_machine` points to.
const Machine& machine();

/// One grid at a time. A bad access or a barrier that cannot complete ends it with an error.
cuda::Status run_grid(Entry entry, void* const* parameters, Extents grid, Extents shape, int shared_bytes);

}  // namespace kiln::emulator
