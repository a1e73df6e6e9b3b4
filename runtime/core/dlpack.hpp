// Tensors as DLPack describes them. The C API and the Python package share this.
#pragma once

#include <dlpack/dlpack.h>

#include "kiln/signature.hpp"
#include "runtime/core/tensor_state.hpp"

namespace kiln::dlpack {

/// Throws, saying where the memory is instead, unless it is on a CUDA device.
void check_on_gpu(const DLDevice& device);

/// Unknown for managed memory, whose `device_id` is 0 wherever it was allocated.
int device_of(const DLDevice& device);

/// A null `data` counts as well aligned.
TensorSpec spec_of(const DLTensor& tensor);

/// Views the tensor's memory.
Tensor borrow(const DLTensor& tensor, std::shared_ptr<void> owner = {}, bool is_read_only = false);

/// It points into `shape` and `strides`.
DLTensor describe(void* data, int device, DType dtype, const Dims& shape, const Dims& strides);

/// A new `Managed`, such as DLManagedTensor, that keeps the tensor alive until its deleter is called.
template <class Managed>
Managed* lend(const Tensor& tensor) {
  struct Loan : Managed {
    Tensor tensor;
  };
  auto* loan = new Loan{{}, tensor};
  loan->dl_tensor = describe(tensor.data(), detail::TensorState::of(tensor).memory.device, tensor.dtype(),
                             loan->tensor.shape(), loan->tensor.strides());
  loan->deleter = [](Managed* self) { delete static_cast<Loan*>(self); };
  return loan;
}

std::optional<DType> find_dtype(const DLDataType& type);
DType dtype_of(const DLDataType& type);

}  // namespace kiln::dlpack
