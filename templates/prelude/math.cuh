// Arithmetic with the language's meaning: integers wrap, division floors, and NaN is passed on.
#pragma once

#include "prelude/convert.cuh"

namespace kiln {

// Signed overflow is undefined in C++, so integers compute unsigned.
template <class T>
KILN_DEVICE auto wrapping(T x) {
  if constexpr (is_float<T> || is_complex<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return u64(x);
  } else {
    return u32(x);
  }
}

template <class T>
KILN_DEVICE T add(T x, T y) {
  return wrapped<T>(wrapping(x) + wrapping(y));
}

template <class T>
KILN_DEVICE T subtract(T x, T y) {
  return wrapped<T>(wrapping(x) - wrapping(y));
}

template <class T>
KILN_DEVICE T multiply(T x, T y) {
  return wrapped<T>(wrapping(x) * wrapping(y));
}

template <class T>
KILN_DEVICE T negative(T x) {
  return wrapped<T>(-wrapping(x));
}

KILN_DEVICE bool has_sign_bit(f32 x) { return bits_as<i32>(x) < 0; }
KILN_DEVICE bool has_sign_bit(f64 x) { return bits_as<i64>(x) < 0; }

template <class T>
KILN_DEVICE bool is_infinite(T x) {
  return fabs(x) == highest<T>();
}

template <class T>
KILN_DEVICE bool is_finite(T x) {
  return fabs(x) < highest<T>();
}

// -0 is below 0, as it is for the instructions that do this for f32 on sm_80 and later.
template <class T>
KILN_DEVICE T maximum(T x, T y) {
  if constexpr (is_float<T>) {
    if (x == y) return has_sign_bit(x) ? y : x;
  }
  return x > y || is_nan(x) ? x : y;
}

template <class T>
KILN_DEVICE T minimum(T x, T y) {
  if constexpr (is_float<T>) {
    if (x == y) return has_sign_bit(x) ? x : y;
  }
  return x < y || is_nan(x) ? x : y;
}

// f32 has a faster one, in hardware.cuh.
template <class T>
KILN_DEVICE T square_root(T x) {
  return sqrt(x);
}

// Three instructions instead of eight, and off by 2^-17 at most, which is far below a half's last place.
// Squaring reaches the subnormals.
KILN_DEVICE f32 half_exp(f32 x) {
  constexpr f32 kHalfOfLog2E = 0.7213475204f;
  const f32 root = quick_exp2(x * kHalfOfLog2E);
  return root * root;
}

// Kernels are compiled without contraction, so a fused multiply-add has to be asked for.
template <class T>
KILN_DEVICE T multiply_add(T x, T y, T sum) {
  if constexpr (is_float<T>) {
    return fma(x, y, sum);
  } else {
    return add(multiply(x, y), sum);
  }
}

template <class T>
KILN_OUTLINED T truncated_remainder(T x, T y) {
  return fmod(x, y);
}

// Takes the sign of the divisor.
template <class T>
KILN_DEVICE T floor_remainder(T x, T y) {
  T rest;
  if constexpr (is_float<T>) {
    rest = truncated_remainder(x, y);
    if (rest == 0) return copysign(T(0), y);
  } else {
    if (y == 0 || (is_signed<T> && i64(y) == -1)) return 0;
    rest = x % y;
  }
  return rest != 0 && (i64(rest < T(0)) != i64(y < T(0))) ? T(rest + y) : rest;
}

template <class T>
KILN_DEVICE T floor_divide(T x, T y) {
  if constexpr (is_float<T>) {
    if (y == 0) return x / y;
    // floor(x / y) is one too high where the quotient rounds up to an integer.
    const T rest = truncated_remainder(x, y);
    const T quotient = (x - rest) / y - T(rest != 0 && (rest < 0) != (y < 0));
    return quotient == 0 ? copysign(T(0), x / y) : rint(quotient);
  } else {
    if (y == 0) return 0;
    if constexpr (!is_signed<T>) return x / y;
    if (i64(y) == -1) return negative(x);
    return T(x / y - (x % y != 0 && (i64(x) < 0) != (i64(y) < 0)));
  }
}

}  // namespace kiln
