// Arithmetic on two f16 or bf16 in one register. Before sm_90, only a fused multiply-add takes bf16.
#pragma once

#include "prelude/hardware.cuh"

namespace kiln {

// For a constant that a half holds, and that is 0 or normal. The compiler folds this, as it cannot a
// conversion.
template <class Half>
KILN_DEVICE u32 both_halves(f32 constant) {
  const u32 bits = bits_as<u32>(constant);
  const u32 rebiased = bits_as<u32>(fabs(constant) * 0x1p-112f);
  return (is_same<Half, f16> ? (bits >> 16 & 0x8000) | rebiased >> 13 : bits >> 16) * 0x00010001;
}

template <class Half>
KILN_DEVICE u32 add_halves(u32 x, u32 y) {
  return fma_halves<Half>(y, both_halves<Half>(1), x);
}

template <class Half>
KILN_DEVICE u32 subtract_halves(u32 x, u32 y) {
  return fma_halves<Half>(y, both_halves<Half>(-1), x);
}

// Adding -0 keeps the sign of a zero.
template <class Half>
KILN_DEVICE u32 multiply_halves(u32 x, u32 y) {
  return fma_halves<Half>(x, y, both_halves<Half>(-0.0f));
}

}  // namespace kiln
