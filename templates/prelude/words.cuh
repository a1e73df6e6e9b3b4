// The element types, named as in programs, and the raw words that carry them to and from memory.
#pragma once

#define KILN_DEVICE __device__ __forceinline__

// For long functions. A formula is unrolled up to 64 times, and copies of these would take seconds to
// compile.
#define KILN_OUTLINED __device__ __noinline__

namespace kiln {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// fp8 and halves only store. Arithmetic on them is done in f32.
struct f8e4m3 {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class T>
struct Complex {
  T re, im;
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class First, class Second>
struct Pair {
  First first;
  Second second;
};

template <class First, class Second>
KILN_DEVICE Pair<First, Second> pair_of(First first, Second second) {
  return {first, second};
}

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool IsFirst, class First, class Second>
struct Choose {
  using Type = First;
};
template <class First, class Second>
struct Choose<false, First, Second> {
  using Type = Second;
};

template <class T>
constexpr bool is_fp8 = is_same<T, f8e4m3> || is_same<T, f8e5m2>;
template <class T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T>
constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T>
constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T>
constexpr bool is_signed = is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

// What one memory instruction moves.
template <int Bytes>
struct alignas(Bytes) Word {
  u32 parts[Bytes / 4];
};
template <>
struct Word<2> {
  u16 part;
};
template <>
struct Word<1> {
  u8 part;
};

// The `index`th To within the bytes of `from`. With a constant index it stays in registers.
template <class To, class From>
KILN_DEVICE To bits_as(const From& from, int index = 0) {
  To to;
  memcpy(&to, reinterpret_cast<const char*>(&from) + index * sizeof(To), sizeof(To));
  return to;
}

template <class T>
KILN_DEVICE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Nearest even in integer arithmetic, for chips with no bf16 instruction.
KILN_DEVICE u16 round_to_bf16(f32 value) {
  const u32 bits = bits_as<u32>(value);
  return is_nan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Nearest even and saturating, for chips with no fp8 instruction.
template <class Fp8>
KILN_DEVICE u8 round_to_fp8(f32 value) {
  constexpr bool kIsE4 = is_same<Fp8, f8e4m3>;
  constexpr int kDropped = kIsE4 ? 20 : 21;
  constexpr u32 kRebias = u32(127 - (kIsE4 ? 7 : 15)) << 23;
  constexpr f32 kSmallestNormal = kIsE4 ? 0x1p-6f : 0x1p-14f;
  if (is_nan(value)) return 0x7f;
  const u32 sign = bits_as<u32>(value) >> 24 & 0x80;
  const f32 magnitude = fmin(fabs(value), kIsE4 ? 448.0f : 57344.0f);
  if (magnitude < kSmallestNormal) {
    // The last place of this sum is the subnormals' step.
    return sign | u8(bits_as<u32>(magnitude + kSmallestNormal * (1 << kDropped)));
  }
  const u32 bits = bits_as<u32>(magnitude) - kRebias;
  return sign | (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

// For the same chips. Shifted into an f16, the bits read as 2^-8 of the value, subnormals too.
KILN_DEVICE u16 e4m3_as_scaled_f16(u8 bits) {
  return (bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7;
}

}  // namespace kiln
