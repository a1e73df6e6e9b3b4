#pragma once

#include "kiln/tensor.hpp"
#include "runtime/core/layout.hpp"

namespace kiln::detail {

/// Memory that Kiln allocated and will free.
class Allocation {
 public:
  Allocation(std::uint64_t address, int device) : address_(address), device_(device) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  std::uint64_t address() const { return address_; }
  int device() const { return device_; }
  virtual void record_stream(const Stream& stream) = 0;

 private:
  std::uint64_t address_;
  int device_;
};

struct TensorState {
  std::uint64_t address;  ///< Of the first element; the layout's offset is always 0.
  DType dtype;
  Layout layout;
  Extent bytes;  ///< The addresses it spans, kept so that launches compare tensors cheaply.
  std::shared_ptr<void> owner;
  Allocation* allocation;  ///< The owner, if it is Kiln's.

  static const TensorState& of(const Tensor& tensor) { return *tensor.state_; }

  /// `layout.offset` counts from `base`.
  static Tensor make(std::uint64_t base, DType dtype, Layout layout, std::shared_ptr<void> owner,
                     Allocation* allocation);

  /// The power of two, up to 16, that divides the address.
  int alignment() const { return power_of_two_in(static_cast<Int>(address), 16); }

  Tensor view(Layout viewed) const { return make(address, dtype, std::move(viewed), owner, allocation); }
};

}  // namespace kiln::detail
