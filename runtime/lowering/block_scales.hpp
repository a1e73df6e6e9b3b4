// Products of fp8 operands that have a scale for each block.
#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

struct Scales {
  Array of_left, of_right;
};

/// `left` is [M, K], and `right` is [K, N] or [segments, K, N].
Product scaled_product(Program& program, const Array& left, const Array& right, const Scales& scales);

}  // namespace kiln
