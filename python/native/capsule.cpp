#include "python/native/capsule.hpp"

#include "base/fail.hpp"
#include "runtime/core/dlpack.hpp"

namespace kiln::python {
namespace {

// The first with fp8. Later ones add nothing that Kiln's capsules use.
constexpr DLPackVersion kVersion = {DLPACK_MAJOR_VERSION, 1};

template <class Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

template <class Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";

template <class Managed>
constexpr const char* kUsedName = kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

// Null if the capsule holds the other kind, or a consumer has taken it.
template <class Managed>
Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
nb::object enclose(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (auto* untaken = contents_of<Managed>(self)) untaken->deleter(untaken);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

// The new name tells the capsule's destructor that the deleter is now Kiln's to call.
template <class Managed>
std::shared_ptr<void> consume(const nb::capsule& capsule, Managed* managed) {
  if (PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>) != 0) throw nb::python_error();
  return {managed, [](Managed* dropped) {
            // Not every producer's deleter takes the GIL, or expects an exception to be pending.
            with_gil([&] {
              const nb::error_scope pending;
              if (dropped->deleter != nullptr) dropped->deleter(dropped);
            });
          }};
}

template <class Managed>
Tensor borrow(const cuda::Driver& driver, const nb::capsule& capsule, Managed* managed, bool is_read_only) {
  DLTensor tensor = managed->dl_tensor;
  TensorSpec spec = dlpack::spec_of(tensor);
  // CuPy divides a negative stride in bytes as if it were unsigned. Multiplying wraps it back.
  const Int size = size_of(spec.dtype);
  for (Int& stride : spec.strides) {
    stride = static_cast<Int>(static_cast<std::uint64_t>(stride) * size) / size;
  }
  if (!spec.strides.empty()) tensor.strides = spec.strides.data();
  if (tensor.device.device_type == kDLCUDAManaged) {
    const auto device = driver.device_at(std::bit_cast<cuda::Address>(tensor.data));
    tensor.device = {kDLCUDA, device.value_or(tensor.device.device_id)};
  }
  return dlpack::borrow(tensor, consume(capsule, managed), is_read_only);
}

}  // namespace

Tensor open_capsule(const cuda::Driver& driver, const nb::capsule& capsule, bool is_read_only) {
  if (auto* plain = contents_of<DLManagedTensor>(capsule.ptr())) {
    return borrow(driver, capsule, plain, is_read_only);
  }
  auto* versioned = contents_of<DLManagedTensorVersioned>(capsule.ptr());
  if (versioned == nullptr) fail(ErrorCode::argument, "its __dlpack__ gave no unused DLPack capsule");
  if (versioned->version.major != kVersion.major) {
    fail(ErrorCode::argument, "it speaks DLPack {}, and Kiln speaks {}", versioned->version.major,
         kVersion.major);
  }
  // What is written to a copy would be lost.
  constexpr std::uint64_t kNotToBeWritten = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  return borrow(driver, capsule, versioned, is_read_only || (versioned->flags & kNotToBeWritten) != 0);
}

const DLPackExchangeAPI* exchange_table_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* header =
      static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (header != nullptr && header->version.major != kVersion.major) header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

std::pair<Tensor, void*> open_by_table(const cuda::Driver& driver, nb::handle array) {
  const DLPackExchangeAPI& table = *exchange_table_of(array.type());
  DLManagedTensorVersioned* managed = nullptr;
  if (table.managed_tensor_from_py_object_no_sync(array.ptr(), &managed) != 0) throw nb::python_error();
  const DLDevice device = managed->dl_tensor.device;
  const Tensor tensor = open_capsule(driver, nb::cast<nb::capsule>(enclose(managed)), false);
  void* stream = nullptr;
  if (table.current_work_stream(device.device_type, device.device_id, &stream) != 0) throw nb::python_error();
  return {tensor, stream};
}

nb::object make_capsule(const Tensor& tensor, bool is_versioned, bool is_copy) {
  const bool is_read_only = detail::TensorState::of(tensor).memory.is_read_only;
  if (!is_versioned) {
    if (is_read_only) {
      throw nb::buffer_error("the tensor is read-only, which DLPack cannot say before version 1");
    }
    return enclose(dlpack::lend<DLManagedTensor>(tensor));
  }
  auto* versioned = dlpack::lend<DLManagedTensorVersioned>(tensor);
  versioned->version = kVersion;
  versioned->flags =
      (is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) | (is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  return enclose(versioned);
}

}  // namespace kiln::python
