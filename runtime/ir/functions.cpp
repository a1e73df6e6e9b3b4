// The table of pointwise functions.
#include <array>

#include "runtime/ir/functions.hpp"

namespace kiln {
namespace {

using enum Kind;
using enum Typing;

constexpr std::string_view kActivations = "functions/activations.cuh";
constexpr std::string_view kBits = "functions/bits.cuh";
constexpr std::string_view kParts = "functions/parts.cuh";
constexpr std::string_view kPowers = "functions/powers.cuh";
constexpr std::string_view kTrigonometry = "functions/trigonometry.cuh";

constexpr auto kFunctions = std::to_array<Function>({
    {"add", 2, "add({x}, {y})", truth, complex, {}, promoted, host::add},
    {"subtract", 2, "subtract({x}, {y})", integer, complex, {}, promoted, host::subtract},
    {"multiply", 2, "multiply({x}, {y})", truth, complex, {}, promoted, host::multiply},
    {"divide", 2, "{x} / {y}", real, complex},
    {"floor_divide", 2, "floor_divide({x}, {y})", integer, real, {}, promoted, host::floor_divide},
    {"remainder", 2, "floor_remainder({x}, {y})", integer, real, {}, promoted, host::remainder},
    {"negative", 1, "negative({x})", integer, complex, {}, promoted, host::negative},
    {"positive", 1, "{x}", integer, complex},
    {"square", 1, "multiply({x}, {x})", integer, complex, {}, promoted, host::multiply},
    {"reciprocal", 1, "convert<{T}>(1) / {x}", real, complex},
    {"maximum", 2, "maximum({x}, {y})", truth, real, {}, ordering, host::maximum},
    {"minimum", 2, "minimum({x}, {y})", truth, real, {}, ordering, host::minimum},

    {"equal", 2, "{x} == {y}", truth, complex, {}, predicate, host::equal},
    {"not_equal", 2, "{x} != {y}", truth, complex, {}, predicate, host::not_equal},
    {"less", 2, "{x} < {y}", truth, real, {}, predicate, host::less},
    {"less_equal", 2, "{x} <= {y}", truth, real, {}, predicate, host::less_equal},
    {"greater", 2, "{x} > {y}", truth, real, {}, predicate, host::greater},
    {"greater_equal", 2, "{x} >= {y}", truth, real, {}, predicate, host::greater_equal},
    {"logical_and", 2, "{x} && {y}", truth, complex, {}, logic},
    {"logical_or", 2, "{x} || {y}", truth, complex, {}, logic},
    {"logical_xor", 2, "{x} != {y}", truth, complex, {}, logic},
    {"logical_not", 1, "!{x}", truth, complex, {}, logic},
    {"where", 3, "{x} ? {y} : {z}", truth, complex, {}, selection, host::where},

    {"bitwise_and", 2, "{T}({x} & {y})", truth, integer, {}, promoted, host::bitwise_and},
    {"bitwise_or", 2, "{T}({x} | {y})", truth, integer, {}, promoted, host::bitwise_or},
    {"bitwise_xor", 2, "{T}({x} ^ {y})", truth, integer, {}, promoted, host::bitwise_xor},
    {"bitwise_invert", 1, "invert({x})", truth, integer, kBits, promoted, host::bitwise_invert},
    {"bitwise_left_shift", 2, "shift_left({x}, {y})", integer, integer, kBits, promoted,
     host::bitwise_left_shift},
    {"bitwise_right_shift", 2, "shift_right({x}, {y})", integer, integer, kBits, promoted,
     host::bitwise_right_shift},
    {"nextafter", 2, "next_after({x}, {y})", real, real, kBits, stored},

    {"abs", 1, "magnitude({x})", truth, complex, kParts, real_part, host::abs},
    {"sign", 1, "sign({x})", integer, complex, kParts, promoted, host::sign},
    {"signbit", 1, "has_sign_bit({x})", real, real, {}, predicate},
    {"copysign", 2, "copysign({x}, {y})", real, real},
    {"real", 1, "convert<{T}>({x})", truth, complex, {}, real_part},
    {"imag", 1, "imaginary_part({x})", truth, complex, kParts, real_part},
    {"conj", 1, "conjugate({x})", truth, complex, kParts},
    {"ceil", 1, "round_up({x})", truth, real, kParts, promoted, host::ceil},
    {"floor", 1, "round_down({x})", truth, real, kParts, promoted, host::floor},
    {"trunc", 1, "round_toward_zero({x})", truth, real, kParts, promoted, host::trunc},
    {"round", 1, "round_to_even({x})", truth, complex, kParts, promoted, host::round},
    {"isnan", 1, "is_nan({x})", real, complex, {}, predicate},
    {"isinf", 1, "is_infinite({x})", real, complex, {}, predicate},
    {"isfinite", 1, "is_finite({x})", real, complex, {}, predicate},

    {"sqrt", 1, "square_root({x})", real, complex},
    {"rsqrt", 1, "rsqrt({x})", real, real},
    {"hypot", 2, "hypot({x}, {y})", real, real},
    {"exp", 1, "exp({x})", real, complex},
    {"log", 1, "log({x})", real, complex},
    {"pow", 2, "power({x}, {y})", integer, complex, kPowers, promoted, host::pow},
    {"expm1", 1, "expm1({x})", real, complex, kPowers},
    {"log1p", 1, "log1p({x})", real, complex, kPowers},
    {"log2", 1, "log2({x})", real, complex, kPowers},
    {"log10", 1, "log10({x})", real, complex, kPowers},
    {"logaddexp", 2, "log_add_exp({x}, {y})", real, real, kPowers},
    {"erf", 1, "erf({x})", real, real},
    {"erfc", 1, "erfc({x})", real, real},
    {"erfinv", 1, "erfinv({x})", real, real},
    {"lgamma", 1, "lgamma({x})", real, real},
    {"exp2", 1, "exp2({x})", real, real},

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
    {"relu", 1, "maximum({x}, {T}(0))", integer, real, {}, promoted, host::relu},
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
