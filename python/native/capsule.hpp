// DLPack's capsules, with and without a version.
#pragma once

#include "kiln/tensor.hpp"
#include "python/native/gil.hpp"
#include "runtime/cuda/driver.hpp"

namespace kiln::python {

/// Marks the capsule as used. The tensor calls the producer's deleter when its last view is gone.
Tensor open_capsule(const cuda::Driver& driver, const nb::capsule& capsule, bool is_read_only);

/// `is_copy` tells the consumer that nobody else has the memory.
nb::object make_capsule(const Tensor& tensor, bool is_versioned, bool is_copy);

}  // namespace kiln::python
