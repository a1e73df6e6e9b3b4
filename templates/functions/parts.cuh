// A number's magnitude, sign, whole part and imaginary part, for every kind of number.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class T>
KILN_DEVICE auto magnitude(T x) {
  if constexpr (is_complex<T>) {
    return hypot(x.re, x.im);
  } else if constexpr (is_float<T>) {
    return fabs(x);
  } else {
    return is_signed<T> && i64(x) < 0 ? negative(x) : x;
  }
}

template <class T>
KILN_DEVICE T sign(T x) {
  return is_nan(x) ? x : T(int(x > 0) - int(x < 0));
}

template <class T>
KILN_OUTLINED Complex<T> sign(Complex<T> x) {
  // An infinite part decides the direction alone, as in NumPy.
  if (is_infinite(x.re) != is_infinite(x.im)) {
    return is_infinite(x.re) ? Complex<T>{sign(x.re), 0} : Complex<T>{0, sign(x.im)};
  }
  if (x.re == 0 && x.im == 0) return {};
  // The length could overflow, or be subnormal.
  const T large = fmax(fabs(x.re), fabs(x.im));
  const Complex<T> scaled = {x.re / large, x.im / large};
  const T length = magnitude(scaled);
  return {scaled.re / length, scaled.im / length};
}

template <class T>
KILN_DEVICE auto imaginary_part(T x) {
  if constexpr (is_complex<T>) {
    return x.im;
  } else {
    return T(0);
  }
}

template <class T>
KILN_DEVICE T conjugate(T x) {
  if constexpr (is_complex<T>) x.im = -x.im;
  return x;
}

template <class T>
KILN_DEVICE T round_up(T x) {
  if constexpr (is_float<T>) x = ceil(x);
  return x;
}

template <class T>
KILN_DEVICE T round_down(T x) {
  if constexpr (is_float<T>) x = floor(x);
  return x;
}

template <class T>
KILN_DEVICE T round_toward_zero(T x) {
  if constexpr (is_float<T>) x = trunc(x);
  return x;
}

template <class T>
KILN_DEVICE T round_to_even(T x) {
  if constexpr (is_float<T>) x = rint(x);
  if constexpr (is_complex<T>) x = {rint(x.re), rint(x.im)};
  return x;
}

}  // namespace kiln
