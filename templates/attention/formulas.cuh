// What the formulas of attention are given. Each has an `apply(at, is_out_of_range)`.
#pragma once

#include "attention/sequences.cuh"
#include "prelude/table.cuh"

namespace kiln {

// The parameters of the program's lambdas.
template <class Real>
struct Variables {
  Real s;
  i64 b, h, i, j;
};

// Within 2 ulp. A divisor at either end of the range is scaled, so that its reciprocal is not flushed to 0.
KILN_DEVICE f32 quick_divide(f32 x, f32 y) {
  const f32 factor = fabs(y) > 0x1p126f ? 0x1p-2f : fabs(y) < 0x1p-126f ? 0x1p24f : 1;
  return x * quick_reciprocal(y * factor) * factor;
}

// Off by 2^-14 of its value at most. Near 0 the difference would cancel.
KILN_DEVICE f32 quick_tanh(f32 x) {
  constexpr f32 kTwiceLog2E = 2.88539008178f;
  const f32 far_from_zero = fma(quick_reciprocal(1 + quick_exp2(x * kTwiceLog2E)), -2.0f, 1.0f);
  return fabs(x) < 0.01f ? x : far_from_zero;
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
