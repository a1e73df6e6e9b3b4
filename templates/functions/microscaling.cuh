// The scales of the MX formats: a byte b stands for 2^(b - 127), and 255 for NaN.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// The least scale that brings `peak`, which is not negative, within the range of a format. Its largest value
// is 2^TopExponent times a significand whose TopBits first bits of fraction are set. Adding just under the
// last of those rounds the exponent up where it must.
template <int TopExponent, int TopBits, class T>
KILN_DEVICE u8 mx_scale(T peak) {
  constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;
  constexpr int kExtraBias = sizeof(T) == 4 ? 0 : 1023 - 127;
  using Bits = typename Choose<sizeof(T) == 4, u32, u64>::Type;
  if (!is_finite(peak)) return is_nan(peak) ? 255 : 254;
  const int exponent =
      int((bits_as<Bits>(peak) + (Bits(1) << (kFractionBits - TopBits)) - 1) >> kFractionBits);
  return u8(minimum(maximum(exponent - kExtraBias - TopExponent, 0), 254));
}

KILN_DEVICE f32 mx_factor(u8 scale) {
  constexpr u32 kTopOfFraction = 1 << 22;  // Alone it is 2^-127, and under the highest exponent a NaN.
  return bits_as<f32>(u32(scale) << 23 | (scale == 0 || scale == 255 ? kTopOfFraction : 0));
}

KILN_DEVICE f32 mx_reciprocal(u8 scale) { return mx_factor(u8(254 - scale)); }

// The magnitudes of e2m1 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and bit 3 is the sign. It saturates, and has no
// NaN.
template <class T>
KILN_DEVICE u8 round_to_e2m1(T value) {
  if (is_nan(value)) return 0;
  const T size = fmin(fabs(value), T(6));
  const T code = size < 2 ? rint(2 * size) : size < 4 ? 2 + rint(size) : 4 + rint(size / 2);
  return u8(int(code) | (has_sign_bit(value) ? 8 : 0));
}

// From 1 up, a code is the end of an f32's exponent and the first bit of its fraction.
KILN_DEVICE f32 e2m1_to_f32(u8 code) {
  const u32 size = code & 7;
  return bits_as<f32>(u32(code & 8) << 28 | (size == 0 ? 0 : size == 1 ? 252 : 252 + size) << 22);
}

}  // namespace kiln
