// Activations and their derivatives. Each costs one exp at most, and gives its limit at an infinity.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

KILN_DEVICE f64 quick_reciprocal(f64 value) { return 1 / value; }

// Every gate is exactly 0 or 1 beyond this, and stopping here keeps inf * 0 out of the products.
enum : int { kSaturated = 1000 };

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

// The value alone, in under half the instructions, and off by 2^-14 at most. The two quick functions flush
// subnormals, which the scaling keeps them from meeting.
KILN_DEVICE f32 half_logistic(f32 x) {
  constexpr f32 kLog2E = 1.442695041f;
  return 0x1p-24f * quick_reciprocal(0x1p-24f + quick_exp2(fma(x, -kLog2E, -24.0f)));
}

KILN_DEVICE f32 half_swish(f32 x, f32 scale) { return bounded_below(x) * half_logistic(scale * x); }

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
template <class T>
constexpr T kGeluLinear = T(1.5957691216057307118);
template <class T>
constexpr T kGeluCubic = T(kGeluLinear<f64> * 0.044715);

template <class T>
KILN_DEVICE T gelu_tanh(T x) {
  return bounded_below(x) * logistic(x * fma(x * x, kGeluCubic<T>, kGeluLinear<T>)).value;
}

KILN_DEVICE f32 half_gelu_tanh(f32 x) { return half_swish(x, fma(x * x, kGeluCubic<f32>, kGeluLinear<f32>)); }

template <class T>
KILN_DEVICE T gelu_tanh_grad(T x) {
  x = bounded(x);
  const Gate<T> gate = logistic(x * fma(x * x, kGeluCubic<T>, kGeluLinear<T>));
  return fma(x * fma(x * x, T(3 * kGeluCubic<f64>), kGeluLinear<T>), gate.slope, gate.value);
}

template <class T>
constexpr T kPeakDensity = T(0.39894228040143267794);

KILN_DEVICE Gate<f64> normal(f64 x) { return {normcdf(x), kPeakDensity<f64> * exp(x * x / -2)}; }

// CUDA's normcdf takes twice the instructions that a memory-bound kernel has to spare. The tail is
// e^(-x^2 / 2) P(u) / (|x| + 4) with u = |x| / (|x| + 4), where P is a minimax fit, within 7e-8 up to |x|
// = 14.6.
KILN_DEVICE Gate<f32> normal(f32 x) {
  constexpr f32 kCoefficients[] = {-0.21023476f, -0.2140465f, 0.7896565f,  0.2686804f,
                                   -3.1873367f,  5.233411f,   -4.3830633f, 2.0f};
  const f32 inverse = quick_reciprocal(fabs(x) + 4);
  f32 fit = 0.10210824f;
#pragma unroll
  for (const f32 coefficient : kCoefficients) fit = fma(fit, fabs(x) * inverse, coefficient);

  // exp would magnify the rounding of its argument, so that is put back afterwards.
  const f32 exponent = x * -0.5f * x;
  const f32 rough = exp(exponent);
  const f32 bell = fma(rough, fma(x * -0.5f, x, -exponent), rough);
  const f32 tail = fit * inverse * bell;
  return {x < 0 ? tail : 1 - tail, kPeakDensity<f32> * bell};
}

template <class T>
KILN_DEVICE T gelu(T x) {
  return bounded_below(x) * normal(bounded(x)).value;
}

template <class T>
KILN_DEVICE T gelu_grad(T x) {
  x = bounded(x);
  const Gate<T> gate = normal(x);
  return fma(x, gate.slope, gate.value);
}

template <class T>
KILN_DEVICE T srelu(T x) {
  const T positive = maximum(x, T(0));
  return multiply(positive, positive);
}

}  // namespace kiln
