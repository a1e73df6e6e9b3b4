// The scales of the MX formats: a byte b stands for 2^(b - 127), and 255 for NaN.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// The least scale that brings `peak`, which is not negative, within the range of Fp8. Both formats end
// at 1.75 times a power of two, so adding just under 0.25 to the significand rounds the exponent up where it
// must.
template <class Fp8, class T>
KILN_DEVICE u8 mx_scale(T peak) {
  constexpr int kTopExponent = is_same<Fp8, f8e4m3> ? 8 : 15;
  constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;
  constexpr int kExtraBias = sizeof(T) == 4 ? 0 : 1023 - 127;
  using Bits = typename Choose<sizeof(T) == 4, u32, u64>::Type;
  if (!is_finite(peak)) return is_nan(peak) ? 255 : 254;
  const int exponent = int((bits_as<Bits>(peak) + (Bits(1) << (kFractionBits - 2)) - 1) >> kFractionBits);
  return u8(minimum(maximum(exponent - kExtraBias - kTopExponent, 0), 254));
}

KILN_DEVICE f32 mx_factor(u8 scale) {
  constexpr u32 kTopOfFraction = 1 << 22;  // Alone it is 2^-127, and under the highest exponent a NaN.
  return bits_as<f32>(u32(scale) << 23 | (scale == 0 || scale == 255 ? kTopOfFraction : 0));
}

KILN_DEVICE f32 mx_reciprocal(u8 scale) { return mx_factor(u8(254 - scale)); }

}  // namespace kiln
