// What every kernel over segments shares: how lengths add up, and how bad ones are reported.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/faults.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// Adds lengths, stopping one beyond the rows, so that no input can overflow the total or hide an excess.
struct LengthSum {
  i64 rows;

  KILN_DEVICE i64 clamp(i64 length) const { return minimum(maximum(length, 0ll), rows + 1); }
  KILN_DEVICE i64 operator()(i64 x, i64 y) const { return minimum(x + y, rows + 1); }
};

template <class Vector>
KILN_DEVICE i64 element_at(const Vector& vector, i64 index) {
  return vector.template load<1>(Coord<i64, 1>{index})[0];
}

}  // namespace kiln
