// Reals as fixed-point numbers, whose sums are exact, and so the same in any order. A sum is spread over
// 64-bit limbs. Each limb takes the terms of 2^span_bits neighbouring exponents, and has spare bits for their
// carries. Limb 0 counts the terms that are +inf in its low half, and those that are -inf in its high half.
// The limbs are joined in f64, which alone rounds.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class T>
struct Unpacked {
  enum : u32 {
    kSignBit = 8 * sizeof(T) - 1,
    kFractionBits = is_same<T, f16> ? 10 : kSignBit - 8,
    kInfinite = (1U << (kSignBit - kFractionBits)) - 1,
  };

  u32 bits;

  KILN_DEVICE explicit Unpacked(T x) : bits(bits_as<typename Choose<is_half<T>, u16, u32>::Type>(x)) {}

  KILN_DEVICE bool is_negative() const { return bits >> kSignBit != 0; }
  KILN_DEVICE u32 exponent() const { return bits >> kFractionBits & kInfinite; }
  KILN_DEVICE u32 fraction() const { return bits & ((1U << kFractionBits) - 1); }
  KILN_DEVICE u32 significand() const { return fraction() | u32(exponent() > 0) << kFractionBits; }

  // Of the significand, in units of the smallest subnormal.
  KILN_DEVICE u32 shift() const { return exponent() - u32(exponent() > 0); }
};

template <class T>
KILN_DEVICE u32 limb_of(T x, u32 span_bits) {
  const Unpacked<T> parts(x);
  return parts.exponent() == parts.kInfinite ? 0 : 1 + (parts.shift() >> span_bits);
}

// What `x` adds to its limb. A NaN counts as both infinities.
template <class T>
KILN_DEVICE i64 addend_of(T x, u32 span_bits) {
  const Unpacked<T> parts(x);
  if (parts.exponent() == parts.kInfinite) {
    return parts.fraction() != 0 ? (1LL << 32) + 1 : 1LL << (parts.is_negative() ? 32 : 0);
  }
  const i64 magnitude = i64(parts.significand()) << (parts.shift() & ((1U << span_bits) - 1));
  return parts.is_negative() ? -magnitude : magnitude;
}

// The smallest subnormal is 2^lowest_exponent.
KILN_DEVICE f64 value_of_limb(i64 total, i64 limb, u32 span_bits, i64 lowest_exponent) {
  if (limb == 0) return (u32(total) != 0 ? highest<f64>() : 0) - (total >> 32 != 0 ? highest<f64>() : 0);
  return f64(total) * bits_as<f64>((1023 + lowest_exponent + ((limb - 1) << span_bits)) << 52);
}

}  // namespace kiln
