#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace kiln {

using Int = std::int64_t;

constexpr Int ceil_div(Int x, Int y) { return (x + y - 1) / y; }
constexpr Int round_up(Int x, Int multiple) { return ceil_div(x, multiple) * multiple; }

constexpr Int ceil_power_of_two(Int x) {
  return static_cast<Int>(std::bit_ceil(static_cast<std::uint64_t>(std::max<Int>(x, 1))));
}

constexpr Int floor_power_of_two(Int x) {
  return static_cast<Int>(std::bit_floor(static_cast<std::uint64_t>(std::max<Int>(x, 1))));
}

/// How many bits hold every number below `count`.
constexpr int bits_below(Int count) {
  return std::countr_zero(static_cast<std::uint64_t>(ceil_power_of_two(count)));
}

/// The largest power of two that divides both `x` and the power of two `limit`.
constexpr int power_of_two_in(Int x, int limit) {
  return 1 << std::countr_zero(static_cast<std::uint64_t>(x | limit));
}

}  // namespace kiln
