#pragma once

#include "kiln/tensor.hpp"
#include "runtime/core/layout.hpp"

namespace kiln::detail {

/// Memory that Kiln allocated and will free.
class Allocation {
 public:
  explicit Allocation(std::uint64_t address) : address_(address) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  std::uint64_t address() const { return address_; }
  virtual void record_stream(const Stream& stream) = 0;

  /// Whether it was made during the capture with this id, whose graph then keeps the memory.
  virtual bool belongs_to(std::uint64_t /*capture*/) const { return false; }

 private:
  std::uint64_t address_;
};

/// What the views of one piece of memory have in common.
struct Memory {
  static constexpr int kUnknownDevice = -1;

  std::shared_ptr<void> owner = {};
  Allocation* allocation = nullptr;  ///< The owner, if it is Kiln's.
  int device = kUnknownDevice;
  bool is_read_only = false;
  bool is_constant = false;  ///< It is then read-only too.
};

struct TensorState {
  std::uint64_t address;  ///< Of the first element; the layout's offset is always 0.
  DType dtype;
  Layout layout;
  Extent bytes;  ///< The addresses it spans, kept so that launches compare tensors cheaply.
  Memory memory;

  static const TensorState& of(const Tensor& tensor) { return *tensor.state_; }

  /// In these two, `layout.offset` counts from `base`.
  static Extent bytes_of(std::uint64_t base, DType dtype, const Layout& layout);
  static Tensor make(std::uint64_t base, DType dtype, Layout layout, Memory memory);

  /// Like make, for an address that a caller gave.
  static Tensor wrap(std::uint64_t address, DType dtype, Layout layout, Memory memory);

  /// The power of two, up to 16, that divides the address.
  int alignment() const { return power_of_two_in(static_cast<Int>(address), 16); }

  Tensor view(Layout viewed) const { return make(address, dtype, std::move(viewed), memory); }
};

}  // namespace kiln::detail
