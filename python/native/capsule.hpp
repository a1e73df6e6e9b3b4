// DLPack's capsules, with and without a version.
#pragma once

#include "kiln/tensor.hpp"
#include "python/native/gil.hpp"

namespace kiln::python {

/// The tensor keeps the capsule, whose destructor releases the producer's array.
Tensor open_capsule(const nb::capsule& capsule, bool is_read_only);

nb::object make_capsule(const Tensor& tensor, bool is_versioned);

}  // namespace kiln::python
