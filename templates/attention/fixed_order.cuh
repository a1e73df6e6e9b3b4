// The order in which batch invariance has every kernel take a row's keys. Their positions alone cut them into
// *parts*. Each part has an online softmax of its own, and the parts are merged one after another. So blocks
// may share out the parts of a decoding step, and still give the bits of a prefill.
#pragma once

#include "attention/results.cuh"

namespace kiln {

// The first 32 parts have one tile of keys each. From there on, they double in length after every 16, so that
// a long context has few.
struct FixedParts {
  static constexpr int kPartsPerLength = 16;  // key_sharing.cpp sizes the scratch by it.

  KILN_DEVICE static int part_of(int key_tile) {
    int doublings = 0;
#pragma unroll 1
    while (key_tile >> doublings >= 2 * kPartsPerLength) ++doublings;
    return (key_tile >> doublings) + kPartsPerLength * doublings;
  }

  KILN_DEVICE static int first_tile_of(int part) {
    const int doublings = maximum(part / kPartsPerLength - 1, 0);
    return (part - kPartsPerLength * doublings) << doublings;
  }

  // Those that have some of these tiles.
  KILN_DEVICE static Interval parts_over(Interval key_tiles) {
    return key_tiles.size() > 0 ? Interval{part_of(key_tiles.begin), part_of(key_tiles.end - 1) + 1}
                                : Interval{};
  }
};

// What adds a part's sums to those of the parts before it. An empty part changes nothing.
struct PartWeights {
  f32 of_total, of_part;

  // It also adds the part's denominator to `total`.
  KILN_DEVICE static PartWeights merge(Denominator<f32>& total, Denominator<f32> part) {
    const f32 max = maximum(total.max, part.max);
    const f32 shift = OnlineSoftmax<f32, false>::shift_for(max);
    const PartWeights weights = {quick_exp2((total.max - shift) * kLog2E),
                                 quick_exp2((part.max - shift) * kLog2E)};
    total = {max, weights(total.sum, part.sum)};
    return weights;
  }

  KILN_DEVICE f32 operator()(f32 total, f32 part) const { return fma(part, of_part, total * of_total); }
};

}  // namespace kiln
