// Circular and hyperbolic functions and their inverses. The complex ones use Kahan's formulas, and have the
// branch cuts and special values of C's Annex G.
#pragma once

#include "prelude/complex.cuh"

namespace kiln {

// This one is short, and common in fused formulas.
using ::tanh;

// Each hides CUDA's function of the same name.
#define KILN_OUTLINE(name)    \
  template <class T>          \
  KILN_OUTLINED T name(T x) { \
    return ::name(x);         \
  }

KILN_OUTLINE(sin)
KILN_OUTLINE(cos)
KILN_OUTLINE(tan)
KILN_OUTLINE(asin)
KILN_OUTLINE(acos)
KILN_OUTLINE(atan)
KILN_OUTLINE(sinh)
KILN_OUTLINE(cosh)
KILN_OUTLINE(asinh)
KILN_OUTLINE(acosh)
KILN_OUTLINE(atanh)

#undef KILN_OUTLINE

template <class T>
KILN_OUTLINED T angle(T y, T x) {
  return atan2(y, x);
}

template <class T>
constexpr T kHalfPi = T(1.5707963267948966192);
template <class T>
constexpr T kLogOfTwo = T(0.69314718055994530942);

// Beyond this, e^-x is lost beside e^x, even in f64.
enum : int { kLargeExponent = 20 };

// Whether 1 is lost beside the square of x, even in f64.
template <class T>
KILN_DEVICE bool is_large(Complex<T> x) {
  return fmax(fabs(x.re), fabs(x.im)) > T(1e9);
}

// e^|x.re| / 2 at the angle x.im, in two factors, since the first alone may overflow.
template <class T>
KILN_DEVICE Complex<T> half_exp(Complex<T> x) {
  if (is_infinite(x.re) && !is_finite(x.im)) return {highest<T>(), x.im * 0};
  const T root = exp(fabs(x.re) / 2);
  return {root / 2 * cos(x.im) * root, root / 2 * sin(x.im) * root};
}

template <class T>
KILN_OUTLINED Complex<T> sinh(Complex<T> x) {
  if (x.im == 0) return {sinh(x.re), x.im};
  if (x.re == 0 && !is_finite(x.im)) return {x.re, x.im * 0};
  if (!(fabs(x.re) > kLargeExponent)) return {sinh(x.re) * cos(x.im), cosh(x.re) * sin(x.im)};
  const Complex<T> half = half_exp(x);
  return {x.re < 0 ? -half.re : half.re, half.im};
}

template <class T>
KILN_OUTLINED Complex<T> cosh(Complex<T> x) {
  if (x.im == 0) return {cosh(x.re), x.im * copysign(T(1), x.re)};
  if (x.re == 0 && !is_finite(x.im)) return {x.im * 0, x.re};
  if (!(fabs(x.re) > kLargeExponent)) return {cosh(x.re) * cos(x.im), sinh(x.re) * sin(x.im)};
  const Complex<T> half = half_exp(x);
  return {half.re, x.re < 0 ? -half.im : half.im};
}

template <class T>
KILN_OUTLINED Complex<T> tanh(Complex<T> x) {
  if (x.im == 0) return {tanh(x.re), x.im};
  if (x.re == 0) return {x.re, tan(x.im)};
  if (is_infinite(x.re) && !is_finite(x.im)) return {copysign(T(1), x.re), copysign(T(0), x.im)};
  if (fabs(x.re) > kLargeExponent && is_finite(x.im)) {
    return {copysign(T(1), x.re), 4 * sin(x.im) * cos(x.im) * exp(-2 * fabs(x.re))};
  }
  const T tangent = tan(x.im);
  const T sine = sinh(x.re);
  const T scaled_sine = (1 + tangent * tangent) * sine;
  const T divisor = 1 + scaled_sine * sine;
  return {scaled_sine * sqrt(1 + sine * sine) / divisor, tangent / divisor};
}

template <class T>
KILN_OUTLINED Complex<T> asin(Complex<T> x) {
  if (x.re == 0) return {x.re, asinh(x.im)};
  if (is_large(x)) {
    const Complex<T> logarithm = log(Complex<T>{fabs(x.im), fabs(x.re)});
    return {copysign(logarithm.im, x.re), copysign(logarithm.re + kLogOfTwo<T>, x.im)};
  }
  const Complex<T> below = sqrt(Complex<T>{1 - x.re, -x.im});
  const Complex<T> above = sqrt(Complex<T>{1 + x.re, x.im});
  return {angle(x.re, below.re * above.re - below.im * above.im),
          asinh(below.re * above.im - below.im * above.re)};
}

template <class T>
KILN_OUTLINED Complex<T> acos(Complex<T> x) {
  if (x.re == 0) return {kHalfPi<T>, -asinh(x.im)};
  if (is_large(x)) {
    const Complex<T> logarithm = log(x);
    return {fabs(logarithm.im), -copysign(logarithm.re + kLogOfTwo<T>, x.im)};
  }
  const Complex<T> below = sqrt(Complex<T>{1 - x.re, -x.im});
  const Complex<T> above = sqrt(Complex<T>{1 + x.re, x.im});
  return {2 * angle(below.re, above.re), asinh(above.re * below.im - above.im * below.re)};
}

template <class T>
KILN_DEVICE Complex<T> atanh_in_first_quadrant(Complex<T> x) {
  if (x.re == 0) return {0, atan(x.im)};
  if (is_infinite(x)) return {0, is_nan(x.im) ? x.im : kHalfPi<T>};
  if (is_large(x)) {
    const T half_length = hypot(x.re / 2, x.im / 2);
    return {x.re / 4 / half_length / half_length, kHalfPi<T> - x.im / 4 / half_length / half_length};
  }
  // Close to the pole at 1, the square of the distance could underflow.
  const T distance = hypot(1 - x.re, x.im);
  const T re = distance < T(0.01) ? (log(hypot(1 + x.re, x.im)) - log(distance)) / 2
                                  : log1p(4 * x.re / ((1 - x.re) * (1 - x.re) + x.im * x.im)) / 4;
  return {re, angle(2 * x.im, (1 - x.re) * (1 + x.re) - x.im * x.im) / 2};
}

template <class T>
KILN_OUTLINED Complex<T> atanh(Complex<T> x) {
  const Complex<T> result = atanh_in_first_quadrant(Complex<T>{fabs(x.re), fabs(x.im)});
  return {copysign(result.re, x.re), copysign(result.im, x.im)};
}

template <class T>
KILN_DEVICE Complex<T> acosh(Complex<T> x) {
  const Complex<T> circular = acos(x);
  return {fabs(circular.im), copysign(circular.re, x.im)};
}

template <class T>
KILN_DEVICE Complex<T> cos(Complex<T> x) {
  return cosh(Complex<T>{-x.im, x.re});
}

// An odd function and its hyperbolic twin mirror each other in the diagonal.
#define KILN_MIRROR(name, twin)                               \
  template <class T>                                          \
  KILN_DEVICE Complex<T> name(Complex<T> x) {                 \
    const Complex<T> mirrored = twin(Complex<T>{x.im, x.re}); \
    return {mirrored.im, mirrored.re};                        \
  }

KILN_MIRROR(sin, sinh)
KILN_MIRROR(tan, tanh)
KILN_MIRROR(atan, atanh)
KILN_MIRROR(asinh, asin)

#undef KILN_MIRROR

}  // namespace kiln
