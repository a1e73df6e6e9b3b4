// Random numbers that are pure functions of a seed and a place. Their bits are promised for every card and
// release, so `normal` uses only operations that IEEE 754 defines exactly.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw. `low` and `high` are the halves of its counter.
KILN_DEVICE Word<16> philox(u64 key, u64 low, u64 high = 0) {
  Word<16> block = {u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const auto [first, second, third, fourth] = block.parts;
    block = {multiply_high(third, 0xCD9E8D57u) ^ second ^ (u32(key) + round * 0x9E3779B9u),
             third * 0xCD9E8D57u,
             multiply_high(first, 0xD2511F53u) ^ fourth ^ (u32(key >> 32) + round * 0xBB67AE85u),
             first * 0xD2511F53u};
  }
  return block;
}

KILN_DEVICE u32 word_of(Word<16> block, u32 number) {
  const bool is_odd = (number & 1) != 0;
  const u32 low = is_odd ? block.parts[1] : block.parts[0];
  const u32 high = is_odd ? block.parts[3] : block.parts[2];
  return (number & 2) != 0 ? high : low;
}

// Where the compiler sees that four places share a block, it works that out once.
KILN_DEVICE u32 random_bits(u64 seed, u64 place) { return word_of(philox(seed, place >> 2), u32(place)); }

// Whatever the offset is, four such places then share two blocks.
KILN_DEVICE u32 random_bits(u64 seed, u64 place, u64 offset) {
  constexpr u64 kCounters = ~0ull >> 2;
  const u64 counter = (place >> 2) + (offset >> 2);
  const u32 number = u32(place & 3) + u32(offset & 3);
  const u32 own = word_of(philox(seed, counter & kCounters), number);
  const u32 next = word_of(philox(seed, (counter + 1) & kCounters), number);
  return number < 4 ? own : next;
}

// The seed of one row's draw. Its counter is one that `random_bits` never has.
KILN_DEVICE u64 seed_of_draw(u64 seed, u64 row, u64 offset) {
  return bits_as<u64>(philox(seed, offset, row | 1ull << 63));
}

KILN_DEVICE f32 uniform_from(u32 bits) { return f32(bits >> 8) * 0x1p-24f; }

// The highest power comes first.
template <class... Others>
KILN_DEVICE f32 polynomial(f32 x, f32 value, Others... others) {
  ((value = fma(value, x, others)), ...);
  return value;
}

// The normal quantile, to a relative error of 2e-5. The top bit is the sign, and the others give the share t
// of the distribution that lies further from 0. The quantile over 1 - t is smooth in log(t (2 - t)).
KILN_DEVICE f32 normal_from(u32 bits) {
  constexpr u32 kRootOfHalf = 0x3f3504f3;
  const f32 whole = f32(bits << 1 | 1);
  const f32 inside = fma(whole, -0x1p-32f, 1.0f);
  const u32 product = bits_as<u32>(whole * fma(whole, -0x1p-64f, 0x1p-31f));
  const u32 exponent = (product - kRootOfHalf) & 0xff800000;
  const f32 fraction = bits_as<f32>(product - exponent) - 1;
  // 1 + log2(product) / 16, which lies within 1 of 0.
  const f32 place = fma(
      fraction, polynomial(fraction, 0.015791401f, -0.024661198f, 0.030417917f, -0.045015097f, 0.09016112f),
      fma(f32(i32(exponent)), 0x1p-27f, 1.0f));
  const f32 ratio =
      polynomial(place, -0.1663809f, -0.055766985f, 0.4217274f, 0.2360831f, -0.21178864f, -0.10531896f,
                 0.0070728073f, -0.1252355f, -0.27805653f, -0.5757437f, -2.3686435f, 4.475376f);
  return bits_as<f32>(bits_as<u32>(inside * ratio) | (bits & 0x80000000));
}

// Finite Gumbel noise. Its large values decide whether a rare token is drawn, and get all 32 bits.
KILN_DEVICE f32 gumbel_from(u32 bits) { return -log(-log1p(-fmin(f32(bits | 1) * 0x1p-32f, 1 - 0x1p-24f))); }

}  // namespace kiln
