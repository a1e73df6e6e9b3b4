// The keywords and functions that NVRTC knows without being told. It includes no system header, since
// those would take longer to compile than the kernel.
#pragma once

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
#define __grid_constant__ &

// Blocks that run side by side each have a copy of the library.
#define __shared__ static

#define memcpy __builtin_memcpy

#define KILN_UNARY(name)                                        \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }

#define KILN_BINARY(name)                                                   \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

KILN_UNARY(acos)
KILN_UNARY(acosh)
KILN_UNARY(asin)
KILN_UNARY(asinh)
KILN_UNARY(atan)
KILN_UNARY(atanh)
KILN_UNARY(ceil)
KILN_UNARY(cos)
KILN_UNARY(cosh)
KILN_UNARY(erf)
KILN_UNARY(erfc)
KILN_UNARY(exp)
KILN_UNARY(exp2)
KILN_UNARY(expm1)
KILN_UNARY(fabs)
KILN_UNARY(floor)
KILN_UNARY(lgamma)
KILN_UNARY(log)
KILN_UNARY(log10)
KILN_UNARY(log1p)
KILN_UNARY(log2)
KILN_UNARY(rint)
KILN_UNARY(sin)
KILN_UNARY(sinh)
KILN_UNARY(sqrt)
KILN_UNARY(tan)
KILN_UNARY(tanh)
KILN_UNARY(trunc)
KILN_BINARY(atan2)
KILN_BINARY(copysign)
KILN_BINARY(fmax)
KILN_BINARY(fmin)
KILN_BINARY(fmod)
KILN_BINARY(hypot)
KILN_BINARY(nextafter)
KILN_BINARY(pow)

inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline double rsqrt(double x) { return 1 / __builtin_sqrtl(x); }
inline float rsqrt(float x) { return rsqrt(double(x)); }
inline double normcdf(double x) { return __builtin_erfcl(x * -0.70710678118654752440L) / 2; }
inline float normcdf(float x) { return normcdf(double(x)); }

// By Newton's method from 0, which never overshoots. erfc keeps the bits of the tail.
inline double erfinv(double x) {
  const long double size = fabs(x);
  if (!(size < 1)) return x * (size == 1 ? __builtin_inf() : __builtin_nan(""));
  long double root = 0;
  for (int round = 0; round < 64; ++round) {
    const long double gap = size < 0.5 ? size - __builtin_erfl(root) : __builtin_erfcl(root) - (1 - size);
    root += gap * __builtin_expl(root * root) * 0.886226925452758013649L;
  }
  return copysign(double(root), x);
}
inline float erfinv(float x) { return erfinv(double(x)); }
