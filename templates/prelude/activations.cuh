// Activations and their derivatives. Each costs one exp at most, and gives its limit at an infinity.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

KILN_DEVICE f64 quick_reciprocal(f64 value) { return 1 / value; }

// Every gate is exactly 0 or 1 beyond this, and stopping here keeps inf * 0 out of the products.
constexpr int kSaturated = 1000;

template <class T>
KILN_DEVICE T bounded_below(T x) {
  return maximum(x, T(-kSaturated));
}

template <class T>
KILN_DEVICE T bounded(T x) {
  return minimum(bounded_below(x), T(kSaturated));
}

// A function that rises from 0 to 1, and its derivative.
template <class T>
struct Gate {
  T value;
  T slope;
};

// From e^-|x|, which cannot overflow, and leaves a divisor between 1 and 2.
template <class T>
KILN_DEVICE Gate<T> logistic(T x) {
  const T tail = exp(-fabs(x));
  const T upper = quick_reciprocal(1 + tail);
  const T lower = tail * upper;
  return {x < 0 ? lower : upper, lower * upper};
}

template <class T>
KILN_DEVICE T swish(T x, T scale) {
  return bounded_below(x) * logistic(scale * x).value;
}

template <class T>
KILN_DEVICE T swish_grad(T x, T scale) {
  const T scaled = bounded(scale * x);
  const Gate<T> gate = logistic(scaled);
  return fma(scaled, gate.slope, gate.value);
}

// (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel for negative x.
constexpr f64 kGeluLinear = 1.5957691216057307118;
constexpr f64 kGeluCubic = kGeluLinear * 0.044715;

template <class T>
KILN_DEVICE T gelu_tanh(T x) {
  return bounded_below(x) * logistic(x * fma(x * x, T(kGeluCubic), T(kGeluLinear))).value;
}

template <class T>
KILN_DEVICE T gelu_tanh_grad(T x) {
  x = bounded(x);
  const Gate<T> gate = logistic(x * fma(x * x, T(kGeluCubic), T(kGeluLinear)));
  return fma(x * fma(x * x, T(3 * kGeluCubic), T(kGeluLinear)), gate.slope, gate.value);
}

template <class T>
KILN_DEVICE T gelu(T x) {
  return bounded_below(x) * normcdf(x);
}

template <class T>
KILN_DEVICE T gelu_grad(T x) {
  constexpr T kPeakDensity = T(0.39894228040143267794);
  x = bounded(x);
  return fma(x * kPeakDensity, exp(x * x / -2), normcdf(x));
}

template <class T>
KILN_DEVICE T srelu(T x) {
  const T positive = maximum(x, T(0));
  return multiply(positive, positive);
}

}  // namespace kiln
