#pragma once

#include "kiln/tensor.hpp"
#include "runtime/core/layout.hpp"

namespace kiln::detail {

/// Memory that Kiln allocated and will free.
class Allocation {
 public:
  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  virtual void record_stream(const Stream& stream) = 0;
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

  Tensor view(Layout viewed) const { return make(address, dtype, std::move(viewed), owner, allocation); }
};

}  // namespace kiln::detail
