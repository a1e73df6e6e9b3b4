// Faults that only a kernel can see. It writes `site << 8 | code` to a status word in host memory.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/cuda/context.hpp"

namespace kiln {

/// The number by which kernels name the operation written as `text`. 0 names none.
std::uint32_t fault_site(const std::string& text);

/// Clears the word, and throws what it held.
void throw_reported_fault(const cuda::StatusWord& status);

}  // namespace kiln
