#include "python/native/capsule.hpp"

#include "runtime/core/dlpack.hpp"
#include "runtime/core/fail.hpp"

namespace kiln::python {
namespace {

// DLManagedTensorVersioned. Distributions still ship DLPack 0.6, whose header lacks it.
struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager_ctx;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

constexpr std::uint32_t kMajorVersion = 1;
constexpr std::uint32_t kMinorVersion = 1;  // The first with fp8.
constexpr std::uint64_t kReadOnly = 1;
constexpr std::uint64_t kCopied = 2;

template <class Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, VersionedTensor> ? "dltensor_versioned" : "dltensor";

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

// CuPy divides a negative stride in bytes as if it were unsigned. Multiplying wraps it back.
Tensor borrow_with_signed_strides(DLTensor tensor, const nb::capsule& capsule, bool is_read_only) {
  TensorSpec spec = dlpack::spec_of(tensor);
  const Int size = size_of(spec.dtype);
  for (Int& stride : spec.strides) {
    stride = static_cast<Int>(static_cast<std::uint64_t>(stride) * size) / size;
  }
  if (!spec.strides.empty()) tensor.strides = spec.strides.data();
  return dlpack::borrow(tensor, keep(capsule), is_read_only);
}

}  // namespace

Tensor open_capsule(const nb::capsule& capsule, bool is_read_only) {
  if (const auto* plain = contents_of<DLManagedTensor>(capsule.ptr())) {
    return borrow_with_signed_strides(plain->dl_tensor, capsule, is_read_only);
  }
  const auto* versioned = contents_of<VersionedTensor>(capsule.ptr());
  if (versioned == nullptr) fail(ErrorCode::argument, "its __dlpack__ gave no unused DLPack capsule");
  if (versioned->major != kMajorVersion) {
    fail(ErrorCode::argument, "it speaks DLPack {}, and Kiln speaks {}", versioned->major, kMajorVersion);
  }
  // What is written to a copy would be lost.
  return borrow_with_signed_strides(versioned->dl_tensor, capsule,
                                    is_read_only || (versioned->flags & (kReadOnly | kCopied)) != 0);
}

nb::object make_capsule(const Tensor& tensor, bool is_versioned) {
  const bool is_read_only = detail::TensorState::of(tensor).memory.is_read_only;
  if (!is_versioned) {
    if (is_read_only) {
      throw nb::buffer_error("the tensor is read-only, which DLPack cannot say before version 1");
    }
    return enclose(dlpack::lend<DLManagedTensor>(tensor));
  }
  auto* versioned = dlpack::lend<VersionedTensor>(tensor);
  versioned->major = kMajorVersion;
  versioned->minor = kMinorVersion;
  versioned->flags = is_read_only ? kReadOnly : 0;
  return enclose(versioned);
}

}  // namespace kiln::python
