#include "runtime/core/dlpack.hpp"

#include <array>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln::dlpack {
namespace {

using detail::TensorState;

DLDataType type_of(DType dtype) {
  constexpr std::array<std::uint8_t, 4> kCodeOfKind = {kDLBool, kDLInt, kDLFloat, kDLComplex};
  std::uint8_t code = kCodeOfKind.at(static_cast<std::size_t>(kind_of(dtype)));
  if (is_unsigned(dtype)) code = kDLUInt;
  if (dtype == bf16) code = kDLBfloat;
  if (dtype == f8e4m3) code = kDLFloat8_e4m3fn;
  if (dtype == f8e5m2) code = kDLFloat8_e5m2;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::string spelling_of(const DLDataType& type) {
  constexpr std::array kCodes = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  const std::string name = type.code < kCodes.size()
                               ? formatted("{}{}", kCodes.at(type.code), type.bits)
                               : formatted("of DLPack code {} and {} bits", type.code, type.bits);
  return type.lanes == 1 ? name : formatted("{} in {} lanes", name, type.lanes);
}

std::uint64_t address_of(const DLTensor& tensor) {
  return std::bit_cast<std::uint64_t>(tensor.data) + tensor.byte_offset;
}

}  // namespace

std::optional<DType> find_dtype(const DLDataType& type) {
  // The scales of the MX formats, and pairs of their 4-bit values, are bytes to the language.
  const bool is_mx = type.code == kDLFloat8_e8m0fnu || type.code == kDLFloat4_e2m1fn;
  if (is_mx && type.bits * type.lanes == 8) return u8;
  // Each tensor of a launch from C or Python comes here.
  static const auto& types = *[] {
    auto* all = new std::vector<std::pair<std::uint32_t, DType>>;
    for (const DType dtype : all_dtypes()) {
      all->emplace_back(std::bit_cast<std::uint32_t>(type_of(dtype)), dtype);
    }
    return all;
  }();
  for (const auto& [bits, dtype] : types) {
    if (bits == std::bit_cast<std::uint32_t>(type)) return dtype;
  }
  return std::nullopt;
}

DType dtype_of(const DLDataType& type) {
  if (const std::optional<DType> dtype = find_dtype(type)) return *dtype;
  fail(ErrorCode::dtype, "Kiln has no dtype {}", spelling_of(type));
}

void check_on_gpu(const DLDevice& device) {
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return;
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) {
    fail(ErrorCode::argument, "it is in the CPU's memory; copy it to the GPU first");
  }
  fail(ErrorCode::argument, "it is on a device of DLPack type {}, and not on a CUDA GPU",
       static_cast<int>(device.device_type));
}

int device_of(const DLDevice& device) {
  return device.device_type == kDLCUDAManaged ? detail::Memory::kUnknownDevice : device.device_id;
}

TensorSpec spec_of(const DLTensor& tensor) {
  check_on_gpu(tensor.device);
  if (tensor.device.device_id < 0) fail(ErrorCode::no_device, "there is no GPU {}", tensor.device.device_id);
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    fail(ErrorCode::limit, "rank {} is not within 0 to {}", tensor.ndim, kMaxRank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) fail(ErrorCode::argument, "its shape is a null pointer");
  return {dtype_of(tensor.dtype), Dims(tensor.shape, tensor.shape + tensor.ndim),
          tensor.strides != nullptr ? Dims(tensor.strides, tensor.strides + tensor.ndim) : Dims(),
          power_of_two_in(static_cast<Int>(address_of(tensor)), 16)};
}

Tensor borrow(const DLTensor& tensor, std::shared_ptr<void> owner, bool is_read_only) {
  const TensorSpec spec = spec_of(tensor);
  return TensorState::wrap(
      tensor.data != nullptr ? address_of(tensor) : 0, spec.dtype, checked_layout(spec.shape, spec.strides),
      {.owner = std::move(owner), .device = device_of(tensor.device), .is_read_only = is_read_only});
}

DLTensor describe(void* data, int device, DType dtype, const Dims& shape, const Dims& strides) {
  return {.data = data,
          .device = {kDLCUDA, device},
          .ndim = static_cast<int>(shape.size()),
          .dtype = type_of(dtype),
          .shape = const_cast<Int*>(shape.data()),
          .strides = const_cast<Int*>(strides.data()),
          .byte_offset = 0};
}

}  // namespace kiln::dlpack
