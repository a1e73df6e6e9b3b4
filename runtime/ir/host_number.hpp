// Arithmetic on integer scalars as Python does it: nothing wraps, and a negative power is a fraction.
#pragma once

#include <compare>
#include <string_view>

#include "base/integers.hpp"

namespace kiln {

struct HostNumber {
  enum class Form : std::uint8_t {
    integer,   ///< Exact.
    huge,      ///< An integer beyond 2^127, rounded.
    fraction,  ///< Made from a negative power, so a float in Python.
    unknown,   ///< It depends on bits that were rounded away, or on the bits of a fraction.
  };

  Form form = Form::integer;
  __int128_t integer = 0;
  double rounded = 0;  ///< The value of the forms that are not exact.
  /// The language gives 0 for such a quotient, which may be used as a value but not as an extent.
  bool has_divided_by_zero = false;

  static HostNumber of(__int128_t integer) { return {.integer = integer}; }
  bool is_exact() const { return form == Form::integer; }
  double real() const { return is_exact() ? static_cast<double>(integer) : rounded; }

  /// These throw if there is no such value. `text` names the number in the message.
  double checked_real(std::string_view text) const;
  Int checked_integer(std::string_view text) const;

  /// Whether checked_integer gives a value.
  bool is_i64() const { return is_exact() && !has_divided_by_zero && integer == static_cast<Int>(integer); }

  auto operator<=>(const HostNumber&) const = default;
};

/// Named as in a function's device code. Those that it does not take repeat the others.
struct Operands {
  HostNumber x, y, z;
};

using HostFunction = HostNumber (*)(const Operands&);

/// Calls `function`, and passes on what is wrong with any operand.
HostNumber evaluate(HostFunction function, const Operands& operands);

/// The pointwise functions of these names.
namespace host {

HostNumber add(const Operands& n);
HostNumber subtract(const Operands& n);
HostNumber multiply(const Operands& n);
HostNumber floor_divide(const Operands& n);
HostNumber remainder(const Operands& n);
HostNumber negative(const Operands& n);
HostNumber pow(const Operands& n);
HostNumber abs(const Operands& n);
HostNumber sign(const Operands& n);
HostNumber maximum(const Operands& n);
HostNumber minimum(const Operands& n);
HostNumber where(const Operands& n);
HostNumber equal(const Operands& n);
HostNumber not_equal(const Operands& n);
HostNumber less(const Operands& n);
HostNumber less_equal(const Operands& n);
HostNumber greater(const Operands& n);
HostNumber greater_equal(const Operands& n);
HostNumber bitwise_and(const Operands& n);
HostNumber bitwise_or(const Operands& n);
HostNumber bitwise_xor(const Operands& n);
HostNumber bitwise_invert(const Operands& n);
HostNumber bitwise_left_shift(const Operands& n);
HostNumber bitwise_right_shift(const Operands& n);
HostNumber ceil(const Operands& n);
HostNumber floor(const Operands& n);
HostNumber trunc(const Operands& n);
HostNumber round(const Operands& n);
HostNumber relu(const Operands& n);

}  // namespace host
}  // namespace kiln
