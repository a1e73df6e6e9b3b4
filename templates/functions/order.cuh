// Sort keys: unsigned integers in the order of the values. Both zeros have one key, and every NaN the
// largest.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

template <class T>
struct SortKeys {
  using Key = typename Choose<sizeof(T) == 8, u64, u32>::Type;
  using Bits = typename Choose<sizeof(T) >= 4, Key, typename Choose<sizeof(T) == 2, u16, u8>::Type>::Type;

  KILN_DEVICE static constexpr bool is_real() { return is_float<T> || is_half<T> || is_fp8<T>; }
  KILN_DEVICE static constexpr Key sign() { return Key(1) << (8 * sizeof(T) - 1); }

  // The magnitude of the first NaN.
  KILN_DEVICE static constexpr Key nan() {
    constexpr int kFractionBits = is_same<T, f64>    ? 52
                                  : is_same<T, f32>  ? 23
                                  : is_same<T, f16>  ? 10
                                  : is_same<T, bf16> ? 7
                                                     : 2;
    return is_same<T, f8e4m3> ? 0x7f : sign() - (Key(1) << kFractionBits) + 1;
  }

  KILN_DEVICE static Key of(T value) {
    const Key bits = bits_as<Bits>(value);
    if constexpr (is_real()) {
      const Key magnitude = bits & (sign() - 1);
      return magnitude >= nan()  ? sign() + nan()
             : bits == magnitude ? sign() + magnitude
                                 : sign() - magnitude;
    } else {
      return is_signed<T> ? bits ^ sign() : bits;
    }
  }

  KILN_DEVICE static bool is_ambiguous(Key key) {
    return is_real() && (key == sign() || key == sign() + nan());
  }

  KILN_DEVICE static T value_of(Key key) {
    if constexpr (is_real()) {
      return bits_as<T>(Bits(key >= sign() ? key - sign() : 2 * sign() - key));
    } else {
      return bits_as<T>(Bits(is_signed<T> ? key ^ sign() : key));
    }
  }
};

template <class T>
KILN_DEVICE auto sort_key(T value) {
  return SortKeys<T>::of(value);
}

}  // namespace kiln
