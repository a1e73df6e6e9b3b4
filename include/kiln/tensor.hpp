#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kiln/dtype.hpp"
#include "kiln/stream.hpp"

namespace kiln {

/// Extents, strides or axes.
using Dims = std::vector<std::int64_t>;

namespace detail {
struct TensorState;
}

/// A strided view of device memory. Copies and views share the memory and keep it alive.
/// Negative axes and indices count from the end.
class KILN_API Tensor {
 public:
  /// Views the caller's memory. Strides count elements, and default to row-major order.
  /// `owner` is released when the last view is gone.
  static Tensor wrap(void* data, DType dtype, const Dims& shape, const Dims& strides = {},
                     std::shared_ptr<void> owner = {});

  // Moving copies, so that no tensor is ever without a value.
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  ~Tensor() = default;

  /// The device address of element (0, 0, ...).
  void* data() const;
  DType dtype() const;
  const Dims& shape() const;
  const Dims& strides() const;
  int rank() const;

  /// The number of elements.
  std::int64_t size() const;
  bool is_contiguous() const;

  /// Python's `start:stop:step` on one axis; std::nullopt stands for a bound left out.
  Tensor slice(int axis, std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
               std::int64_t step = 1) const;

  /// One index of an axis, which is dropped.
  Tensor select(int axis, std::int64_t index) const;
  Tensor permute(const Dims& axes) const;

  /// Reverses the axes, like `.T`.
  Tensor transpose() const;
  Tensor broadcast_to(const Dims& shape) const;

  /// One extent may be -1. Throws where the strides would need a copy.
  Tensor reshape(const Dims& shape) const;

  /// The same bytes as another dtype. Another width rescales the last axis, which must be contiguous.
  Tensor view(DType dtype) const;

  /// A view that declares that no queued work writes these elements, so that a kernel may read them while the
  /// one before it still runs. Wait for whatever filled them first. A program that writes them is refused.
  Tensor constant() const;
  bool is_constant() const;

  /// Kiln frees its tensors in order on the stream that allocated them. This makes it wait for the work
  /// on `stream` as well. It does nothing for wrapped memory.
  void record_stream(const Stream& stream) const;

 private:
  friend struct detail::TensorState;
  explicit Tensor(std::shared_ptr<const detail::TensorState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::TensorState> state_;
};

}  // namespace kiln
