// A tensor that a formula of single values indexes.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

// A kernel may evaluate a formula where its value is not wanted, so it decides whether an index out of range
// is a fault.
template <class T, int Rank>
struct Table {
  Tensor<T, Rank> elements;
  i64 extents[Rank];

  // The load has no condition, so that equal ones become one.
  KILN_DEVICE T read(Coord<i64, Rank> at, bool& is_out_of_range) const {
    bool are_valid = true;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) {
      const i64 place = at.axis[axis] + (at.axis[axis] < 0 ? extents[axis] : 0);
      const bool is_valid = u64(place) < u64(extents[axis]);
      at.axis[axis] = is_valid ? place : 0;
      are_valid &= is_valid;
    }
    is_out_of_range |= !are_valid;
    const T element = elements.template load<1>(at)[0];
    return are_valid ? element : T{};
  }
};

}  // namespace kiln
