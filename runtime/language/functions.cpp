// The table of pointwise functions.
#include <array>

#include "runtime/language/pointwise.hpp"

namespace kiln {
namespace {

using Unsigned = std::uint64_t;

Int add(Int x, Int y) { return static_cast<Int>(static_cast<Unsigned>(x) + static_cast<Unsigned>(y)); }
Int multiply(Int x, Int y) { return static_cast<Int>(static_cast<Unsigned>(x) * static_cast<Unsigned>(y)); }
Int negative(Int x, Int /*unused*/) { return multiply(x, -1); }
Int subtract(Int x, Int y) { return add(x, multiply(y, -1)); }
Int absolute(Int x, Int /*unused*/) { return multiply(x, x < 0 ? -1 : 1); }
Int maximum(Int x, Int y) { return std::max(x, y); }
Int minimum(Int x, Int y) { return std::min(x, y); }
Int both(Int x, Int y) { return x & y; }
Int either(Int x, Int y) { return x | y; }
Int differing(Int x, Int y) { return x ^ y; }
Int invert(Int x, Int /*unused*/) { return ~x; }
Int shift_left(Int x, Int y) { return static_cast<Unsigned>(y) < 64 ? x << y : 0; }
Int shift_right(Int x, Int y) { return x >> std::min<Unsigned>(y, 63); }

Int floor_divide(Int x, Int y) {
  if (y == 0 || y == -1) return multiply(x, y);
  return (x / y) - static_cast<Int>(x % y != 0 && (x < 0) != (y < 0));
}

Int remainder(Int x, Int y) { return y == 0 ? 0 : subtract(x, multiply(floor_divide(x, y), y)); }

Int power(Int x, Int y) {
  if (y < 0 && x != 1 && x != -1) return 0;
  Int result = 1;
  for (auto bits = static_cast<Unsigned>(y); bits != 0; bits >>= 1, x = multiply(x, x)) {
    if ((bits & 1) != 0) result = multiply(result, x);
  }
  return result;
}

using enum Kind;
using enum Typing;

constexpr std::string_view kActivations = "activations.cuh";
constexpr std::string_view kBits = "bits.cuh";
constexpr std::string_view kParts = "parts.cuh";
constexpr std::string_view kPowers = "powers.cuh";
constexpr std::string_view kTrigonometry = "trigonometry.cuh";

constexpr auto kFunctions = std::to_array<Function>({
    {"add", 2, "add({x}, {y})", truth, complex, {}, promoted, add},
    {"subtract", 2, "subtract({x}, {y})", integer, complex, {}, promoted, subtract},
    {"multiply", 2, "multiply({x}, {y})", truth, complex, {}, promoted, multiply},
    {"divide", 2, "{x} / {y}", real, complex},
    {"floor_divide", 2, "floor_divide({x}, {y})", integer, real, {}, promoted, floor_divide},
    {"remainder", 2, "floor_remainder({x}, {y})", integer, real, {}, promoted, remainder},
    {"negative", 1, "negative({x})", integer, complex, {}, promoted, negative},
    {"positive", 1, "{x}", integer, complex},
    {"square", 1, "multiply({x}, {x})", integer, complex, {}, promoted, multiply},
    {"reciprocal", 1, "convert<{T}>(1) / {x}", real, complex},
    {"maximum", 2, "maximum({x}, {y})", truth, real, {}, ordering, maximum},
    {"minimum", 2, "minimum({x}, {y})", truth, real, {}, ordering, minimum},

    {"equal", 2, "{x} == {y}", truth, complex, {}, predicate},
    {"not_equal", 2, "{x} != {y}", truth, complex, {}, predicate},
    {"less", 2, "{x} < {y}", truth, real, {}, predicate},
    {"less_equal", 2, "{x} <= {y}", truth, real, {}, predicate},
    {"greater", 2, "{x} > {y}", truth, real, {}, predicate},
    {"greater_equal", 2, "{x} >= {y}", truth, real, {}, predicate},
    {"logical_and", 2, "{x} && {y}", truth, complex, {}, logic},
    {"logical_or", 2, "{x} || {y}", truth, complex, {}, logic},
    {"logical_xor", 2, "{x} != {y}", truth, complex, {}, logic},
    {"logical_not", 1, "!{x}", truth, complex, {}, logic},
    {"where", 3, "{x} ? {y} : {z}", truth, complex, {}, selection},

    {"bitwise_and", 2, "{T}({x} & {y})", truth, integer, {}, promoted, both},
    {"bitwise_or", 2, "{T}({x} | {y})", truth, integer, {}, promoted, either},
    {"bitwise_xor", 2, "{T}({x} ^ {y})", truth, integer, {}, promoted, differing},
    {"bitwise_invert", 1, "invert({x})", truth, integer, kBits, promoted, invert},
    {"bitwise_left_shift", 2, "shift_left({x}, {y})", integer, integer, kBits, promoted, shift_left},
    {"bitwise_right_shift", 2, "shift_right({x}, {y})", integer, integer, kBits, promoted, shift_right},
    {"nextafter", 2, "next_after({x}, {y})", real, real, kBits, stored},

    {"abs", 1, "magnitude({x})", truth, complex, kParts, real_part, absolute},
    {"sign", 1, "sign({x})", integer, complex, kParts},
    {"signbit", 1, "has_sign_bit({x})", real, real, {}, predicate},
    {"copysign", 2, "copysign({x}, {y})", real, real},
    {"real", 1, "convert<{T}>({x})", truth, complex, {}, real_part},
    {"imag", 1, "imaginary_part({x})", truth, complex, kParts, real_part},
    {"conj", 1, "conjugate({x})", truth, complex, kParts},
    {"ceil", 1, "round_up({x})", truth, real, kParts},
    {"floor", 1, "round_down({x})", truth, real, kParts},
    {"trunc", 1, "round_toward_zero({x})", truth, real, kParts},
    {"round", 1, "round_to_even({x})", truth, complex, kParts},
    {"isnan", 1, "is_nan({x})", real, complex, {}, predicate},
    {"isinf", 1, "is_infinite({x})", real, complex, {}, predicate},
    {"isfinite", 1, "is_finite({x})", real, complex, {}, predicate},

    {"sqrt", 1, "sqrt({x})", real, complex},
    {"rsqrt", 1, "rsqrt({x})", real, real},
    {"hypot", 2, "hypot({x}, {y})", real, real},
    {"exp", 1, "exp({x})", real, complex},
    {"log", 1, "log({x})", real, complex},
    {"pow", 2, "power({x}, {y})", integer, complex, kPowers, promoted, power},
    {"expm1", 1, "expm1({x})", real, complex, kPowers},
    {"log1p", 1, "log1p({x})", real, complex, kPowers},
    {"log2", 1, "log2({x})", real, complex, kPowers},
    {"log10", 1, "log10({x})", real, complex, kPowers},
    {"logaddexp", 2, "log_add_exp({x}, {y})", real, real, kPowers},
    {"erf", 1, "erf({x})", real, real},

    {"sin", 1, "sin({x})", real, complex, kTrigonometry},
    {"cos", 1, "cos({x})", real, complex, kTrigonometry},
    {"tan", 1, "tan({x})", real, complex, kTrigonometry},
    {"asin", 1, "asin({x})", real, complex, kTrigonometry},
    {"acos", 1, "acos({x})", real, complex, kTrigonometry},
    {"atan", 1, "atan({x})", real, complex, kTrigonometry},
    {"atan2", 2, "angle({x}, {y})", real, real, kTrigonometry},
    {"sinh", 1, "sinh({x})", real, complex, kTrigonometry},
    {"cosh", 1, "cosh({x})", real, complex, kTrigonometry},
    {"tanh", 1, "tanh({x})", real, complex, kTrigonometry},
    {"asinh", 1, "asinh({x})", real, complex, kTrigonometry},
    {"acosh", 1, "acosh({x})", real, complex, kTrigonometry},
    {"atanh", 1, "atanh({x})", real, complex, kTrigonometry},

    {"sigmoid", 1, "logistic({x}).value", real, real, kActivations},
    {"gelu", 1, "gelu({x})", real, real, kActivations},
    {"gelu_grad", 1, "gelu_grad({x})", real, real, kActivations},
    {"gelu_tanh", 1, "gelu_tanh({x})", real, real, kActivations},
    {"gelu_tanh_grad", 1, "gelu_tanh_grad({x})", real, real, kActivations},
    {"qgelu", 1, "swish({x}, {T}(1.702))", real, real, kActivations},
    {"qgelu_grad", 1, "swish_grad({x}, {T}(1.702))", real, real, kActivations},
    {"silu", 1, "swish({x}, {T}(1))", real, real, kActivations},
    {"silu_grad", 1, "swish_grad({x}, {T}(1))", real, real, kActivations},
    {"relu", 1, "maximum({x}, {T}(0))", integer, real},
    {"relu_grad", 1, "is_nan({x}) ? {x} : {T}({x} > 0)", integer, real},
    {"srelu", 1, "srelu({x})", integer, real, kActivations},
    {"srelu_grad", 1, "multiply(maximum({x}, {T}(0)), {T}(2))", integer, real},
});

}  // namespace

std::span<const Function> all_functions() { return kFunctions; }

const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

}  // namespace kiln
