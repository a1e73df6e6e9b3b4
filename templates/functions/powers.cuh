// Powers and logarithms, beyond exp and log.
#pragma once

#include "prelude/complex.cuh"

namespace kiln {

template <class T>
KILN_DEVICE T by_squaring(T x, u64 exponent) {
  T result = convert<T>(1);
  for (; exponent != 0; exponent >>= 1, x = multiply(x, x)) {
    if (exponent & 1) result = multiply(result, x);
  }
  return result;
}

template <class T>
KILN_OUTLINED T general_power(T x, T y) {
  if constexpr (is_float<T>) {
    return pow(x, y);
  } else if constexpr (is_complex<T>) {
    // Products keep small whole powers exact where they can be.
    if (y.im == 0 && y.re == rint(y.re) && fabs(y.re) <= 16) {
      const T product = by_squaring(x, u64(fabs(y.re)));
      return y.re < 0 ? T{1, 0} / product : product;
    }
    return x == T{} && y.re > 0 ? T{} : exp(y * log(x));
  } else {
    // A negative power is a fraction, which truncates to 0 unless x is 1 or -1.
    if (is_signed<T> && i64(y) < 0) return x == 1 || i64(x) == -1 ? by_squaring(x, y & 1) : T(0);
    return by_squaring(x, y);
  }
}

// Squares are common, and from C++ and Python their exponent is a scalar argument.
template <class T>
KILN_DEVICE T power(T x, T y) {
  return y == convert<T>(2) ? multiply(x, x) : general_power(x, y);
}

// Keeps the real functions visible beside the overloads below.
using ::expm1;
using ::log10;  // NOLINT(misc-unused-using-decls)
using ::log1p;
using ::log2;  // NOLINT(misc-unused-using-decls)

template <class T>
KILN_OUTLINED T log_add_exp(T x, T y) {
  // The difference of equal infinities would be NaN.
  return maximum(x, y) + log1p(exp(x == y ? T(0) : -fabs(x - y)));
}

template <class T>
KILN_OUTLINED Complex<T> expm1(Complex<T> x) {
  if (x.im == 0) return {expm1(x.re), x.im};
  if (!(fabs(x.re) < 1)) return exp(x) - Complex<T>{1, 0};
  const T half_sine = sin(x.im / 2);
  return {expm1(x.re) * cos(x.im) - 2 * half_sine * half_sine, exp(x.re) * sin(x.im)};
}

template <class T>
KILN_OUTLINED Complex<T> log1p(Complex<T> x) {
  if (!(fabs(x.re) < T(0.5) && fabs(x.im) < T(0.5))) return log(Complex<T>{1 + x.re, x.im});
  return {log1p(fma(x.im, x.im, x.re * (2 + x.re))) / 2, atan2(x.im, 1 + x.re)};
}

template <class T>
KILN_DEVICE Complex<T> log2(Complex<T> x) {
  const Complex<T> natural = log(x);
  return {natural.re * T(1.4426950408889634074), natural.im * T(1.4426950408889634074)};
}

template <class T>
KILN_DEVICE Complex<T> log10(Complex<T> x) {
  const Complex<T> natural = log(x);
  return {natural.re * T(0.43429448190325182765), natural.im * T(0.43429448190325182765)};
}

}  // namespace kiln
