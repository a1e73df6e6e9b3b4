// x / y in f32, for a y that many elements share. The bits are those of IEEE division: the product with the
// correctly rounded 1 / y, corrected once by its exact remainder, is correctly rounded (Brisebarre, Muller
// and Raina, 2004). The hardware's own sequence takes twice the instructions, and sends each zero down a slow
// path.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// NaN, for a divisor so far from 1 that a remainder could overflow or underflow.
KILN_DEVICE f32 invert_divisor(f32 y) {
  return fabs(y) >= 0x1p-30f && fabs(y) <= 0x1p30f ? 1 / y : bits_as<f32>(0x7fc00000u);
}

KILN_OUTLINED inline f32 divide_slowly(f32 x, f32 y) { return x / y; }

// A product that is exact stays as it is, which keeps the sign of a zero. So does an infinity, whose
// remainder is NaN.
KILN_DEVICE f32 corrected_quotient(f32 x, f32 y, f32 inverse) {
  const f32 quotient = x * inverse;
  const f32 remainder = fma(-quotient, y, x);
  return fabs(remainder) > 0 ? fma(remainder, inverse, quotient) : quotient;
}

// For an x that is 0, not finite, or between 2^-24 and 2^63.
KILN_DEVICE f32 divide_modest_by(f32 x, f32 y, f32 inverse) {
  return is_nan(inverse) ? divide_slowly(x, y) : corrected_quotient(x, y, inverse);
}

KILN_DEVICE f32 divide_by(f32 x, f32 y, f32 inverse) {
  const bool is_modest = fabs(x) <= 0x1p90f && (fabs(x) >= 0x1p-90f || x == 0);
  return is_modest && !is_nan(inverse) ? corrected_quotient(x, y, inverse) : divide_slowly(x, y);
}

}  // namespace kiln
