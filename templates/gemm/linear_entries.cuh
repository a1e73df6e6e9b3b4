// Entries that are a code plus a constant, as those of all integer formats are, take no table.
//
// A code that is put into the low bits of a half of the right size adds its value to that half. Subtracting
// the half again is exact.
#pragma once

#include "functions/halves.cuh"

namespace kiln {

// Of two codes of 4 bits, each the low bits of a half.
template <class Half, int Offset>
KILN_DEVICE u32 linear_nibbles(u32 codes) {
  constexpr f32 kUnitsPlace = is_same<Half, f16> ? 1024 : 128;
  const u32 biased = mask_and_flip(codes, 0x000f000f, both_halves<Half>(kUnitsPlace));
  return add_halves<Half>(biased, both_halves<Half>(Offset - kUnitsPlace));
}

// Of two unsigned codes of 8 bits, each the low byte of a half, and XORed with Flip. A bf16 has room for 7
// bits, so the eighth picks what is subtracted.
template <class Half, int Flip, int Offset>
KILN_DEVICE u32 linear_bytes(u32 codes) {
  constexpr u32 kFlips = Flip * 0x00010001;
  if constexpr (is_same<Half, f16>) {
    return add_halves<Half>(mask_and_flip(codes, 0x00ff00ff, both_halves<Half>(1024) | kFlips),
                            both_halves<Half>(Offset - 1024));
  } else {
    const u32 low = mask_and_flip(codes, 0x007f007f, both_halves<Half>(128));
    const u32 centred =
        subtract_halves<Half>(low, mask_and_flip(codes, 0x00800080, both_halves<Half>(256) ^ kFlips));
    return Offset == -128 ? centred : add_halves<Half>(centred, both_halves<Half>(Offset + 128));
  }
}

}  // namespace kiln
