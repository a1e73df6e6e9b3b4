// What the formulas of attention are given. Each has an `apply(at, is_out_of_range)`.
#pragma once

#include "attention/sequences.cuh"

namespace kiln {

// The parameters of the program's lambdas.
template <class Real>
struct Variables {
  Real s;
  i64 b, h, i, j;
};

// A tensor that a formula indexes. The kernel also evaluates formulas for keys that a query does not see, so
// it decides whether an index out of range is a fault.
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

// Within 2 ulp. A divisor at either end of the range is scaled, so that its reciprocal is not flushed to 0.
KILN_DEVICE f32 quick_divide(f32 x, f32 y) {
  const f32 factor = fabs(y) > 0x1p126f ? 0x1p-2f : fabs(y) < 0x1p-126f ? 0x1p24f : 1;
  return x * quick_reciprocal(y * factor) * factor;
}

template <class Config>
struct Formulas {
  using Real = typename Config::Real;
  static constexpr bool kHasScore = is_given<typename Config::Score>;
  static constexpr bool kHasMask = is_given<typename Config::Mask>;

  typename Config::Scale scale;
  typename Config::Score score;
  typename Config::Mask mask;

  KILN_DEVICE Real read_scale() const {
    bool is_out_of_range = false;
    return scale.apply(Variables<Real>{}, is_out_of_range);
  }

  KILN_DEVICE Real rescore(Real scaled, const QueryTile& tile, const Row& row, int key,
                           bool& is_out_of_range) const {
    if constexpr (kHasScore) {
      return score.apply(Variables<Real>{scaled, tile.sequence, row.head, row.position, key},
                         is_out_of_range);
    } else {
      return scaled;
    }
  }

  KILN_DEVICE bool keeps(const QueryTile& tile, const Row& row, int key, bool& is_out_of_range) const {
    if constexpr (kHasMask) {
      return mask.apply(Variables<Real>{0, tile.sequence, row.head, row.position, key}, is_out_of_range);
    } else {
      return true;
    }
  }
};

}  // namespace kiln
