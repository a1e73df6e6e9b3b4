#include <utility>

#include "base/fail.hpp"
#include "runtime/core/tensor_state.hpp"

namespace kiln {

using detail::TensorState;

namespace {

std::uint64_t address_of(std::uint64_t base, DType dtype, Int offset) {
  return base + static_cast<std::uint64_t>(offset * size_of(dtype));
}

}  // namespace

Extent TensorState::bytes_of(std::uint64_t base, DType dtype, const Layout& layout) {
  const Extent elements = extent_of(layout);
  return {static_cast<Int>(address_of(base, dtype, elements.begin)),
          static_cast<Int>(address_of(base, dtype, elements.end))};
}

Tensor TensorState::make(std::uint64_t base, DType dtype, Layout layout, Memory memory) {
  const Extent bytes = bytes_of(base, dtype, layout);
  const std::uint64_t address = address_of(base, dtype, std::exchange(layout.offset, 0));
  return Tensor(std::make_shared<TensorState>(
      TensorState{address, dtype, std::move(layout), bytes, std::move(memory)}));
}

Tensor TensorState::wrap(std::uint64_t address, DType dtype, Layout layout, Memory memory) {
  if (address == 0 && element_count(layout.shape) > 0) {
    fail(ErrorCode::argument, "cannot wrap a null pointer as {}", to_string(dtype, layout.shape));
  }
  if (address % size_of(dtype) != 0) {
    fail(ErrorCode::argument, "address {:#x} is not aligned to the {} bytes of {}", address, size_of(dtype),
         name_of(dtype));
  }
  return make(address, dtype, std::move(layout), std::move(memory));
}

Tensor Tensor::wrap(void* data, DType dtype, const Dims& shape, const Dims& strides,
                    std::shared_ptr<void> owner) {
  return TensorState::wrap(std::bit_cast<std::uint64_t>(data), dtype, checked_layout(shape, strides),
                           {std::move(owner)});
}

void* Tensor::data() const { return std::bit_cast<void*>(state_->address); }
DType Tensor::dtype() const { return state_->dtype; }
const Dims& Tensor::shape() const { return state_->layout.shape; }
const Dims& Tensor::strides() const { return state_->layout.strides; }
int Tensor::rank() const { return state_->layout.rank(); }
Int Tensor::size() const { return element_count(shape()); }
bool Tensor::is_contiguous() const { return kiln::is_contiguous(state_->layout); }

Tensor Tensor::slice(int axis, std::optional<Int> start, std::optional<Int> stop, Int step) const {
  return state_->view(kiln::slice(state_->layout, axis, start, stop, step));
}

Tensor Tensor::select(int axis, Int index) const {
  return state_->view(kiln::select(state_->layout, axis, index));
}
Tensor Tensor::permute(const Dims& axes) const { return state_->view(kiln::permute(state_->layout, axes)); }
Tensor Tensor::transpose() const { return state_->view(kiln::transpose(state_->layout)); }
Tensor Tensor::broadcast_to(const Dims& shape) const {
  return state_->view(kiln::broadcast_to(state_->layout, shape));
}

Tensor Tensor::reshape(const Dims& shape) const {
  auto layout = kiln::reshape(state_->layout, resolve_reshape(this->shape(), shape));
  if (!layout) {
    fail(ErrorCode::shape, "shape {} with strides {} cannot be viewed as {}; make a contiguous copy first",
         to_string(this->shape()), to_string(strides()), to_string(shape));
  }
  return state_->view(std::move(*layout));
}

Tensor Tensor::view(DType dtype) const {
  if (dtype == boolean && this->dtype() != boolean) {
    fail(ErrorCode::dtype, "a bool must be 0 or 1; compare with 0");
  }
  const Int from = size_of(this->dtype());
  const Int to = size_of(dtype);
  Layout layout = state_->layout;
  if (from != to) {
    bool fits =
        rank() > 0 && (strides().back() == 1 || shape().back() <= 1) && shape().back() * from % to == 0;
    for (int axis = 0; axis + 1 < rank(); ++axis) {
      fits &= strides()[axis] * from % to == 0 || shape()[axis] <= 1;
      layout.strides[axis] = strides()[axis] * from / to;
    }
    if (!fits) {
      fail(ErrorCode::shape,
           "{} with strides {} cannot be viewed as {}, which needs contiguous rows of whole elements",
           to_string(this->dtype(), shape()), to_string(strides()), name_of(dtype));
    }
    layout.shape.back() = shape().back() * from / to;
    layout.strides.back() = 1;
  }
  return TensorState::wrap(state_->address, dtype, checked_layout(layout.shape, layout.strides),
                           state_->memory);
}

Tensor Tensor::constant() const {
  detail::Memory memory = state_->memory;
  memory.is_read_only = memory.is_constant = true;
  return TensorState::make(state_->address, dtype(), state_->layout, std::move(memory));
}

bool Tensor::is_constant() const { return state_->memory.is_constant; }

void Tensor::record_stream(const Stream& stream) const {
  if (state_->memory.allocation != nullptr) state_->memory.allocation->record_stream(stream);
}

}  // namespace kiln
