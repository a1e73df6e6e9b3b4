#pragma once

#include "runtime/compile/kernel_cache.hpp"

namespace kiln {

/// How a call differs from the nearest that is cached, as "x is aligned to 4 bytes; cached for 16". `call` is
/// a canonical signature. This lists the whole cache.
std::string explain_miss(const Signature& call, int arch, KernelCache& cache);

}  // namespace kiln
