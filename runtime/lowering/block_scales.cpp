#include "runtime/lowering/block_scales.hpp"

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"

namespace kiln {
namespace {

// Checkpoints keep blocks of 128 whatever the extent, so 2 scales for 192 are for 128 and 64. A size that
// leaves a short block must be a power of two, or it would be a guess.
std::optional<Int> block_size(Int extent, Int count) {
  constexpr Int kUsualBlock = 128;
  if (extent == 0 || count == 0) return count == 1 || count == extent ? std::optional<Int>(1) : std::nullopt;
  for (const Int size :
       {kUsualBlock, extent % count == 0 ? extent / count : ceil_power_of_two(ceil_div(extent, count))}) {
    if (ceil_div(extent, size) == count) return size;
  }
  return std::nullopt;
}

// With the operand's own order of axes.
BlockScales tiling(Program& program, const Array& operand, const Array& scales) {
  if (!is_fp8(operand.dtype)) {
    fail(ErrorCode::dtype, "operands that have scales must be f8e4m3 or f8e5m2, and not {}",
         name_of(operand.dtype));
  }
  if (!scales.is_scalar && (kind_of(scales.dtype) != Kind::real || scales.dtype == f64)) {
    fail(ErrorCode::dtype, "scales must be f32 or narrower reals, and not {}", name_of(scales.dtype));
  }
  check_storable(scales, f32);
  View values = stored_view(program, scales, f32);
  if (scales.shape.empty()) values = broadcast_to(values, Dims(operand.rank(), 1));
  const Dims counts = values.layout.shape;
  const auto size_along = [&](int from_end) {
    const bool has_axes = std::ssize(counts) == operand.rank() &&
                          (operand.rank() == 2 || counts[0] == 1 || counts[0] == operand.shape[0]);
    const auto size =
        has_axes ? block_size(operand.shape.end()[-from_end], counts.end()[-from_end]) : std::nullopt;
    if (!size) {
      fail(ErrorCode::shape,
           "scales of shape {} do not tile an operand of shape {}; along each axis, the blocks must be "
           "equal, or of a "
           "power of two with a shorter last one",
           to_string(scales.shape), to_string(operand.shape));
    }
    return *size;
  };
  const Int down = size_along(2);
  const Int across = size_along(1);
  if (operand.rank() == 2) values.layout = insert_axis(values.layout, 0);
  if (values.layout.shape[0] == 1) values.layout.strides[0] = 0;
  return {values, down, across};
}

}  // namespace

Product scaled_product(Program& program, const Array& left, const Array& right, const Scales& scales) {
  const BlockScales of_a = tiling(program, left, scales.of_left);
  const BlockScales of_b = tiling(program, right, scales.of_right);
  Product product = typed_product(program, left, right, Precision::exact).first;
  product.scales = {of_a, {transposed(of_b.values), of_b.block_k, of_b.block_mn}};
  return product;
}

}  // namespace kiln
