// An f32 as the sum of three bf16 pieces, each of which takes 8 more of its bits.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// An infinity goes in the last piece, with 1 in the first. The last piece meets only the other factor's
// first, whose sign is right, and not the rest, which may be 0 or of the other sign.
template <int Number>
KILN_DEVICE f32 piece_of(f32 x) {
  if (is_infinite(x)) return Number == 0 ? copysign(1.0f, x) : Number == 1 ? 0 : x;
  constexpr f32 kLargestBf16 = 0x1.fep127f;
  f32 piece = convert<f32>(convert<bf16>(minimum(maximum(x, -kLargestBf16), kLargestBf16)));
#pragma unroll
  for (int i = 0; i < Number; ++i) {
    x -= piece;
    piece = convert<f32>(convert<bf16>(x));
  }
  return piece;
}

}  // namespace kiln
