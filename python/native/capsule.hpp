// DLPack's capsules, with and without a version, and its exchange table.
#pragma once

#include <dlpack/dlpack.h>

#include "kiln/tensor.hpp"
#include "python/native/gil.hpp"
#include "runtime/cuda/driver.hpp"

namespace kiln::python {

/// Marks the capsule as used. The tensor calls the producer's deleter when its last view is gone.
Tensor open_capsule(const cuda::Driver& driver, const nb::capsule& capsule, bool is_read_only);

/// That of an array's type. Null if it has none that Kiln's version of DLPack can use.
const DLPackExchangeAPI* exchange_table_of(nb::handle type);

/// The array's memory, and its library's current stream there.
std::pair<Tensor, void*> open_by_table(const cuda::Driver& driver, nb::handle array);

/// `is_copy` tells the consumer that nobody else has the memory.
nb::object make_capsule(const Tensor& tensor, bool is_versioned, bool is_copy);

}  // namespace kiln::python
