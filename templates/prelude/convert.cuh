// convert<To>(value), between any two element types, with at most one rounding.
#pragma once

#include "prelude/hardware.cuh"

namespace kiln {

template <class T>
KILN_DEVICE T highest() {
  if constexpr (is_float<T>) {
    return bits_as<f32>(0x7f800000u);
  } else if constexpr (T(-1) > T(0)) {
    return T(-1);
  } else {
    return T(~0ull >> (65 - 8 * sizeof(T)));
  }
}

template <class T>
KILN_DEVICE T lowest() {
  if constexpr (is_float<T>) {
    return -highest<T>();
  } else {
    return T(-1) > T(0) ? T(0) : T(-highest<T>() - 1);
  }
}

// Keeps an integer's low bits. The work that led to an i16 must not shrink to 16-bit instructions: ptxas lets
// its neg.s16 and abs.s16 of -32768 be +32768 to whatever widens them.
template <class To, class From>
KILN_DEVICE To wrapped(From value) {
  if constexpr (is_same<To, i16> && !is_float<From>) {
    return To(opaque(u32(value)));
  } else {
    return To(value);
  }
}

// Rounds to odd: an inexact result has its last bit set, so that rounding it again to fewer bits gives what
// rounding `value` directly would.
template <class From>
KILN_DEVICE f32 to_odd_f32(From value) {
  if constexpr (is_same<From, f32> || sizeof(From) <= 2) {
    return f32(value);
  } else if constexpr (is_same<From, f64>) {
    const f32 nearest = f32(value);
    if (f64(nearest) == value || is_nan(value)) return nearest;
    const bool rounded_outward = value > 0 ? nearest > value : nearest < value;
    return bits_as<f32>((bits_as<u32>(nearest) - rounded_outward) | 1);
  } else {
    using Wide = typename Choose<is_same<From, u64>, u64, i64>::Type;
    constexpr i64 kExactInF64 = 1ll << 53;
    Wide wide = value;
    const bool is_long = wide > Wide(kExactInF64) || (is_signed<Wide> && i64(wide) < -kExactInF64);
    if (is_long && (wide & 0x7ff) != 0) wide = (wide & ~Wide(0x7ff)) | 0x800;
    return to_odd_f32(f64(wide));
  }
}

template <class To, class From>
KILN_DEVICE To convert(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_same<From, f16>) {
    return convert<To>(f16_to_f32(value.bits));
  } else if constexpr (is_same<From, bf16>) {
    return convert<To>(bits_as<f32>(u32(value.bits) << 16));
  } else if constexpr (is_same<From, f8e4m3>) {
    return convert<To>(e4m3_to_f32(value.bits));
  } else if constexpr (is_same<From, f8e5m2>) {
    return convert<To>(f16_to_f32(u16(value.bits << 8)));
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return {decltype(To::re)(value.re), decltype(To::re)(value.im)};
  } else if constexpr (is_complex<From> && is_same<To, bool>) {
    return value.re != 0 || value.im != 0;
  } else if constexpr (is_complex<From>) {
    return convert<To>(value.re);
  } else if constexpr (is_complex<To>) {
    return {decltype(To::re)(value), 0};
  } else if constexpr (is_same<To, f16>) {
    return {f32_to_f16(to_odd_f32(value))};
  } else if constexpr (is_same<To, bf16>) {
    return {f32_to_bf16(to_odd_f32(value))};
  } else if constexpr (is_fp8<To>) {
    return {f32_to_fp8<To>(to_odd_f32(value))};
  } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    if (is_nan(value)) return 0;
    if (value >= From(highest<To>())) return highest<To>();
    return value <= From(lowest<To>()) ? lowest<To>() : To(value);
  } else if constexpr (is_same<To, f32> && sizeof(From) < 4 && !is_same<From, bool>) {
    // From 32 bits it takes the integer unit, and from fewer the slow one that exponentials need.
    return f32(i32(opaque(i32(value))));
  } else {
    return wrapped<To>(value);
  }
}

// The value of a narrower integer type that is nearest.
template <class To>
KILN_DEVICE To saturate(i64 value) {
  return value > highest<To>() ? highest<To>() : value < lowest<To>() ? lowest<To>() : To(value);
}

}  // namespace kiln
