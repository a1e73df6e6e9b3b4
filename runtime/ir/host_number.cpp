#include "runtime/ir/host_number.hpp"

#include <cmath>

#include "base/fail.hpp"

namespace kiln {
namespace {

using Form = HostNumber::Form;
using Wide = __int128_t;

constexpr HostNumber kUnknown = {.form = Form::unknown};
constexpr int kWideBits = 127;

bool are_exact(const Operands& n) { return n.x.is_exact() && n.y.is_exact(); }
bool has(const Operands& n, Form form) { return n.x.form == form || n.y.form == form; }

HostNumber inexact(const Operands& n, double value) {
  return {.form = has(n, Form::fraction) ? Form::fraction : Form::huge, .rounded = value};
}

std::partial_ordering order(const Operands& n) {
  return are_exact(n) ? n.x.integer <=> n.y.integer : n.x.real() <=> n.y.real();
}

HostNumber truth(bool value) { return HostNumber::of(value ? 1 : 0); }

template <class Round>
HostNumber whole(const HostNumber& x, Round round) {
  if (x.form != Form::fraction) return x;
  const double value = round(x.rounded);
  return std::abs(value) < std::ldexp(1, kWideBits) ? HostNumber::of(static_cast<Wide>(value))
                                                    : HostNumber{.form = Form::huge, .rounded = value};
}

}  // namespace

double HostNumber::checked_real(std::string_view text) const {
  if (form == Form::unknown) {
    fail(ErrorCode::limit, "{} needs the low bits of a fraction, or of an integer beyond 2^127", text);
  }
  return real();
}

Int HostNumber::checked_integer(std::string_view text) const {
  if (has_divided_by_zero) fail(ErrorCode::argument, "{} divides by zero", text);
  if (form == Form::fraction) fail(ErrorCode::dtype, "{} is {}, and not an integer", text, rounded);
  if (!is_i64()) fail(ErrorCode::limit, "{} is {:g}, which overflows i64", text, checked_real(text));
  return static_cast<Int>(integer);
}

HostNumber evaluate(HostFunction function, const Operands& operands) {
  const auto& [x, y, z] = operands;
  if (function == host::where && x.form != Form::unknown) return host::where(operands);
  HostNumber result = has(operands, Form::unknown) ? kUnknown : function(operands);
  result.has_divided_by_zero |= x.has_divided_by_zero || y.has_divided_by_zero;
  return result;
}

namespace host {

HostNumber add(const Operands& n) {
  Wide sum = 0;
  if (are_exact(n) && !__builtin_add_overflow(n.x.integer, n.y.integer, &sum)) return HostNumber::of(sum);
  const HostNumber rounded = inexact(n, n.x.real() + n.y.real());
  // Where huge integers cancel, what is left are the bits that they have lost.
  constexpr double kLeastLeft = 0x1p-4;
  const bool cancels =
      rounded.form == Form::huge && std::abs(rounded.rounded) < kLeastLeft * std::abs(n.x.real());
  return cancels ? kUnknown : rounded;
}

HostNumber multiply(const Operands& n) {
  Wide product = 0;
  const bool is_exact = are_exact(n) && !__builtin_mul_overflow(n.x.integer, n.y.integer, &product);
  const bool is_zero = !has(n, Form::fraction) && (n.x.real() == 0 || n.y.real() == 0);
  return is_exact || is_zero ? HostNumber::of(product) : inexact(n, n.x.real() * n.y.real());
}

HostNumber negative(const Operands& n) { return multiply({n.x, HostNumber::of(-1), {}}); }
HostNumber subtract(const Operands& n) { return add({n.x, negative({n.y, {}, {}}), {}}); }

HostNumber remainder(const Operands& n) {
  if (n.y.real() == 0) return {.has_divided_by_zero = true};
  if (has(n, Form::huge)) return kUnknown;
  // C's remainder has the sign of x, and Python's that of y.
  const HostNumber rest = are_exact(n) ? HostNumber::of(n.y.integer == -1 ? 0 : n.x.integer % n.y.integer)
                                       : inexact(n, std::fmod(n.x.real(), n.y.real()));
  return rest.real() != 0 && (rest.real() < 0) != (n.y.real() < 0) ? add({rest, n.y, {}}) : rest;
}

HostNumber floor_divide(const Operands& n) {
  const HostNumber rest = remainder(n);
  if (rest.has_divided_by_zero || rest.form == Form::unknown) return rest;
  if (!are_exact(n)) return inexact(n, std::rint((n.x.real() - rest.real()) / n.y.real()));
  if (n.y.integer == -1) return negative(n);
  return HostNumber::of((n.x.integer / n.y.integer) - (rest.integer != n.x.integer % n.y.integer ? 1 : 0));
}

HostNumber pow(const Operands& n) {
  const double rounded = std::pow(n.x.real(), n.y.real());
  if (n.y.real() < 0) return {.form = Form::fraction, .rounded = rounded};
  if (!are_exact(n)) return inexact(n, rounded);
  HostNumber power = HostNumber::of(1);
  HostNumber square = n.x;
  for (Wide bits = n.y.integer; bits != 0; bits >>= 1, square = multiply({square, square, {}})) {
    if ((bits & 1) != 0) power = multiply({power, square, {}});
  }
  return power.is_exact() ? power : inexact(n, rounded);
}

HostNumber abs(const Operands& n) { return n.x.real() < 0 ? negative(n) : n.x; }
HostNumber sign(const Operands& n) { return n.x.real() < 0 ? HostNumber::of(-1) : truth(n.x.real() > 0); }
HostNumber maximum(const Operands& n) { return order(n) < 0 ? n.y : n.x; }
HostNumber minimum(const Operands& n) { return order(n) > 0 ? n.y : n.x; }
HostNumber relu(const Operands& n) { return maximum({n.x, {}, {}}); }
HostNumber where(const Operands& n) { return n.x.real() != 0 ? n.y : n.z; }

HostNumber equal(const Operands& n) { return truth(order(n) == 0); }
HostNumber not_equal(const Operands& n) { return truth(order(n) != 0); }
HostNumber less(const Operands& n) { return truth(order(n) < 0); }
HostNumber less_equal(const Operands& n) { return truth(order(n) <= 0); }
HostNumber greater(const Operands& n) { return truth(order(n) > 0); }
HostNumber greater_equal(const Operands& n) { return truth(order(n) >= 0); }

HostNumber bitwise_and(const Operands& n) {
  return are_exact(n) ? HostNumber::of(n.x.integer & n.y.integer) : kUnknown;
}
HostNumber bitwise_or(const Operands& n) {
  return are_exact(n) ? HostNumber::of(n.x.integer | n.y.integer) : kUnknown;
}
HostNumber bitwise_xor(const Operands& n) {
  return are_exact(n) ? HostNumber::of(n.x.integer ^ n.y.integer) : kUnknown;
}
HostNumber bitwise_invert(const Operands& n) { return bitwise_xor({n.x, HostNumber::of(-1), {}}); }

// As on tensors, a negative count shifts every bit out.
HostNumber bitwise_left_shift(const Operands& n) {
  if (has(n, Form::fraction)) return kUnknown;
  return n.y.real() < 0 ? HostNumber() : multiply({n.x, pow({HostNumber::of(2), n.y, {}}), {}});
}

HostNumber bitwise_right_shift(const Operands& n) {
  if (!are_exact(n)) return kUnknown;
  return HostNumber::of(n.x.integer >>
                        (n.y.integer < 0 ? kWideBits : std::min<Wide>(n.y.integer, kWideBits)));
}

HostNumber ceil(const Operands& n) {
  return whole(n.x, [](double x) { return std::ceil(x); });
}
HostNumber floor(const Operands& n) {
  return whole(n.x, [](double x) { return std::floor(x); });
}
HostNumber trunc(const Operands& n) {
  return whole(n.x, [](double x) { return std::trunc(x); });
}
HostNumber round(const Operands& n) {
  return whole(n.x, [](double x) { return std::rint(x); });
}

}  // namespace host
}  // namespace kiln
