// CUDA's math functions and arithmetic intrinsics that Kiln's templates do without, for a user's source.
// Those that are approximate on a GPU are precise here.
#pragma once

#include "prelude/words.cuh"

// NOLINTBEGIN: the names are NVIDIA's.
KILN_UNARY(cbrt)
KILN_UNARY(exp10)
KILN_UNARY(nearbyint)
KILN_UNARY(round)
KILN_UNARY(tgamma)
KILN_BINARY(fdim)
KILN_BINARY(remainder)

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }
inline float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline float frexpf(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
inline void sincosf(float x, float* sine, float* cosine) { *sine = sin(x), *cosine = cos(x); }
inline void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }

#define KILN_OF_FLOATS(name, function)   \
  template <class... Operands>           \
  float name(Operands... operands) {     \
    return function(float(operands)...); \
  }

#define KILN_SINGLE(name) KILN_OF_FLOATS(name##f, name)
#define KILN_FAST(name) KILN_OF_FLOATS(__##name##f, name)

// clang-format off
KILN_SINGLE(acos) KILN_SINGLE(acosh) KILN_SINGLE(asin) KILN_SINGLE(asinh) KILN_SINGLE(atan)
KILN_SINGLE(atan2) KILN_SINGLE(atanh) KILN_SINGLE(cbrt) KILN_SINGLE(ceil) KILN_SINGLE(copysign)
KILN_SINGLE(cos) KILN_SINGLE(cosh) KILN_SINGLE(erf) KILN_SINGLE(erfc) KILN_SINGLE(erfinv)
KILN_SINGLE(exp)
KILN_SINGLE(exp10) KILN_SINGLE(exp2) KILN_SINGLE(expm1) KILN_SINGLE(fabs) KILN_SINGLE(fdim)
KILN_SINGLE(floor) KILN_SINGLE(fma) KILN_SINGLE(fmax) KILN_SINGLE(fmin) KILN_SINGLE(fmod)
KILN_SINGLE(hypot) KILN_SINGLE(lgamma) KILN_SINGLE(log) KILN_SINGLE(log10) KILN_SINGLE(log1p)
KILN_SINGLE(log2) KILN_SINGLE(nearbyint) KILN_SINGLE(nextafter) KILN_SINGLE(normcdf) KILN_SINGLE(pow)
KILN_SINGLE(remainder) KILN_SINGLE(rint) KILN_SINGLE(round) KILN_SINGLE(rsqrt) KILN_SINGLE(sin)
KILN_SINGLE(sinh) KILN_SINGLE(sqrt) KILN_SINGLE(tan) KILN_SINGLE(tanh) KILN_SINGLE(tgamma)
KILN_SINGLE(trunc)

KILN_FAST(cos) KILN_FAST(exp) KILN_FAST(exp10) KILN_FAST(log) KILN_FAST(log10) KILN_FAST(log2) KILN_FAST(pow)
KILN_FAST(sin) KILN_FAST(tan) KILN_FAST(tanh)
    // clang-format on

    inline void __sincosf(float x, float* sine, float* cosine) {
  sincosf(x, sine, cosine);
}
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }
inline float __frsqrt_rn(float x) { return rsqrt(x); }
inline float __fmaf_rn(float x, float y, float z) { return fma(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define KILN_TO_NEAREST(letter, T)                        \
  inline T __##letter##add_rn(T x, T y) { return x + y; } \
  inline T __##letter##sub_rn(T x, T y) { return x - y; } \
  inline T __##letter##mul_rn(T x, T y) { return x * y; } \
  inline T __##letter##div_rn(T x, T y) { return x / y; } \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }      \
  inline T __##letter##sqrt_rn(T x) { return sqrt(x); }

KILN_TO_NEAREST(f, float)
KILN_TO_NEAREST(d, double)

// They saturate, and NaN gives 0.
#define KILN_TO_INT(mode, rounded)                                                \
  inline int __float2int_##mode(float x) {                                        \
    return x != x ? 0 : int(fmin(fmax(double(rounded(x)), -0x1p31), 0x1p31 - 1)); \
  }

KILN_TO_INT(rn, rint)
KILN_TO_INT(rz, trunc)
KILN_TO_INT(rd, floor)
KILN_TO_INT(ru, ceil)

inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __double2float_rn(double x) { return x; }

inline int __float_as_int(float x) { return kiln::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return kiln::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return kiln::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return kiln::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return kiln::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return kiln::bits_as<double>(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __mulhi(int x, int y) { return kiln::i64(x) * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return kiln::u64(x) * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return __uint128_t(x) * y >> 64;
}

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
// NOLINTEND
