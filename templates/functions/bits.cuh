// Functions of a value's bits.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

KILN_DEVICE bool invert(bool x) { return !x; }

template <class T>
KILN_DEVICE T invert(T x) {
  return T(~x);
}

// A count that is negative, or the width or more, shifts every bit out.
template <class T>
KILN_DEVICE T shift_left(T x, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(wrapping(x) << count) : T(0);
}

template <class T>
KILN_DEVICE T shift_right(T x, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(x >> count) : T(x < 0 ? -1 : 0);
}

// Part `number` of the bits of a wider value. A choice among them keeps the value in registers.
template <class To, class From>
KILN_DEVICE To part_of_bits(From whole, i32 number) {
  To part = bits_as<To>(whole);
#pragma unroll
  for (int i = 1; i < int(sizeof(From) / sizeof(To)); ++i) part = number == i ? bits_as<To>(whole, i) : part;
  return part;
}

template <class To, class From, class... Others>
KILN_DEVICE To joined_bits(From first, Others... others) {
  const From parts[] = {first, others...};
  return bits_as<To>(parts);
}

template <class T>
KILN_DEVICE T next_after(T x, T toward) {
  if constexpr (is_float<T>) {
    return nextafter(x, toward);
  } else {
    const f32 from = convert<f32>(x);
    const f32 to = convert<f32>(toward);
    if (is_nan(from)) return x;
    if (is_nan(to) || from == to) return toward;
    if (from == 0) return {u16((toward.bits & 0x8000) | 1)};
    return {u16((from < to) == (from > 0) ? x.bits + 1 : x.bits - 1)};
  }
}

}  // namespace kiln
