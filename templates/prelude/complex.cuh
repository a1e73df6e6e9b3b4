// Complex arithmetic, with the branch cuts and special values of C's Annex G for the functions.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class T>
KILN_DEVICE Complex<T> operator+(Complex<T> x, Complex<T> y) {
  return {x.re + y.re, x.im + y.im};
}

template <class T>
KILN_DEVICE Complex<T> operator-(Complex<T> x, Complex<T> y) {
  return {x.re - y.re, x.im - y.im};
}

template <class T>
KILN_DEVICE Complex<T> operator-(Complex<T> x) {
  return {-x.re, -x.im};
}

template <class T>
KILN_DEVICE Complex<T> operator*(Complex<T> x, Complex<T> y) {
  return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}

template <class T>
KILN_DEVICE bool operator==(Complex<T> x, Complex<T> y) {
  return x.re == y.re && x.im == y.im;
}

template <class T>
KILN_DEVICE bool operator!=(Complex<T> x, Complex<T> y) {
  return !(x == y);
}

template <class T>
KILN_DEVICE bool is_nan(Complex<T> x) {
  return is_nan(x.re) || is_nan(x.im);
}

template <class T>
KILN_DEVICE bool is_infinite(Complex<T> x) {
  return is_infinite(x.re) || is_infinite(x.im);
}

template <class T>
KILN_DEVICE bool is_finite(Complex<T> x) {
  return is_finite(x.re) && is_finite(x.im);
}

// A power of two that takes a number away from both ends of the range.
template <class T>
KILN_DEVICE T tempering(Complex<T> x) {
  constexpr T kLarge = sizeof(T) == 4 ? T(0x1p125) : T(0x1p1021);
  const T large = fmax(fabs(x.re), fabs(x.im));
  return large > kLarge ? T(0.25) : large < T(0x1p24) / kLarge ? T(0x1p60) : T(1);
}

// Smith's method: scaling by the larger part of y keeps |y|^2 from overflowing. Its sums still could, or lose
// bits as subnormals, so both operands are tempered first.
template <class T>
KILN_OUTLINED Complex<T> operator/(Complex<T> x, Complex<T> y) {
  if (y.re == 0 && y.im == 0) return {x.re / T(0), x.im / T(0)};
  const T x_scale = tempering(x);
  const T y_scale = tempering(y);
  x = {x.re * x_scale, x.im * x_scale};
  y = {y.re * y_scale, y.im * y_scale};
  const T back = x_scale == y_scale ? T(1) : y_scale / x_scale;
  if (fabs(y.re) >= fabs(y.im)) {
    const T ratio = y.im / y.re;
    const T scale = y.re + y.im * ratio;
    return {(x.re + x.im * ratio) / scale * back, (x.im - x.re * ratio) / scale * back};
  }
  const T ratio = y.re / y.im;
  const T scale = y.im + y.re * ratio;
  return {(x.re * ratio + x.im) / scale * back, (x.im * ratio - x.re) / scale * back};
}

// Keeps the real functions visible beside the overloads below.
using ::exp;
using ::log;
using ::sqrt;

template <class T>
KILN_OUTLINED Complex<T> sqrt(Complex<T> x) {
  if (is_infinite(x.im)) return {highest<T>(), x.im};
  if (x.re == 0 && x.im == 0) return {0, x.im};
  // Scaled by an even power of two, so that the length neither overflows nor is subnormal.
  const T large = fmax(fabs(x.re), fabs(x.im));
  const T scale = large > T(1e30) ? T(0.5) : large < T(1e-30) ? T(0x1p30) : T(1);
  const T re = fabs(x.re) * scale * scale;
  const T larger = sqrt((re + hypot(re, x.im * scale * scale)) / 2) / scale;
  const T smaller = fabs(x.im) / (2 * larger);
  return x.re < 0 ? Complex<T>{smaller, copysign(larger, x.im)} : Complex<T>{larger, copysign(smaller, x.im)};
}

template <class T>
KILN_OUTLINED Complex<T> exp(Complex<T> x) {
  if (x.im == 0) return {exp(x.re), x.im};
  if (x.re < 0) {
    const T length = exp(x.re);
    return is_infinite(x.re) && !is_finite(x.im) ? Complex<T>{}
                                                 : Complex<T>{length * cos(x.im), length * sin(x.im)};
  }
  if (is_infinite(x.re) && !is_finite(x.im)) return {x.re, x.im * 0};
  // In two factors, since e^re may overflow where e^re cos(im) does not.
  const T root = exp(x.re / 2);
  return {root * cos(x.im) * root, root * sin(x.im) * root};
}

template <class T>
KILN_OUTLINED Complex<T> log(Complex<T> x) {
  const T large = fmax(fabs(x.re), fabs(x.im));
  const T small = fmin(fabs(x.re), fabs(x.im));
  const T angle = atan2(x.im, x.re);
  // At either end of the range the length would overflow, or lose bits as a subnormal.
  constexpr T kLogOfScale = T(41.588830833596718565);
  if (large > T(1e30)) return {log(hypot(x.re * T(0x1p-60), x.im * T(0x1p-60))) + kLogOfScale, angle};
  if (large < T(1e-30)) return {log(hypot(x.re * T(0x1p60), x.im * T(0x1p60))) - kLogOfScale, angle};
  // Near the unit circle the rounding of the length would swamp its logarithm.
  const T length = hypot(x.re, x.im);
  if (length > T(0.75) && length < T(1.5)) {
    return {log1p(fma(small, small, (large - 1) * (large + 1))) / 2, angle};
  }
  return {log(length), angle};
}

}  // namespace kiln
