// How a pointwise function's call gets its dtype, its shape and its node.
#include "runtime/language/pointwise.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

using enum Kind;

constexpr Function kSaturate = {"saturate", 1, "saturate<{T}>({x})", integer, integer};
constexpr Function kCube = {"cube", 1, "multiply(multiply({x}, {x}), {x})", integer, complex};

struct Types {
  DType operands;  ///< What they are converted to on the device.
  DType node;      ///< What the function's code gives.
  DType result;
};

DType promoted_dtype(const Function& function, std::span<const Array> operands, bool is_scalar) {
  std::optional<DType> of_tensors;
  DType of_scalars = boolean;
  for (const Array& operand : operands) {
    if (operand.is_scalar) {
      of_scalars = promote(of_scalars, operand.dtype);
    } else {
      of_tensors = promote(of_tensors.value_or(operand.dtype), operand.dtype);
    }
  }
  const DType alone = is_scalar ? of_scalars : default_dtype(kind_of(of_scalars));
  const DType dtype = of_tensors ? promote_with_scalar(*of_tensors, kind_of(of_scalars)) : alone;
  if (kind_of(dtype) < real && function.lowest == real) return is_scalar ? f64 : f32;
  if (kind_of(dtype) < function.lowest || kind_of(dtype) > function.highest) {
    fail(ErrorCode::dtype, "{} does not take {}", function.name, name_of(dtype));
  }
  return dtype;
}

Types types_of(const Function& function, const std::vector<Array>& operands, bool is_scalar) {
  const std::span promoted = std::span(operands).subspan(function.typing == Typing::selection ? 1 : 0);
  const Array& x = promoted.front();
  const Array& y = promoted.back();
  const DType dtype = promoted_dtype(function, promoted, is_scalar);
  const DType computed = compute_dtype(dtype);
  // An integer scalar enters with all its bits, so that u8 // 300 is not u8 // 44.
  const DType wide = kind_of(dtype) == integer && (x.is_scalar || y.is_scalar) ? i64 : computed;
  switch (function.typing) {
    case Typing::promoted: break;
    case Typing::uniform:
    case Typing::ordering:
    case Typing::selection: return {computed, computed, dtype};
    case Typing::stored: return {dtype, dtype, dtype};
    case Typing::logic: return {boolean, boolean, boolean};
    case Typing::real_part:
      if (kind_of(dtype) != complex) break;
      return dtype == c64 ? Types{c64, f32, f32} : Types{c128, f64, f64};
    case Typing::predicate: {
      // f32 would tell neither large integers apart, nor an integer from a scalar that is close to it.
      const bool is_mixed = x.is_scalar != y.is_scalar && kind_of((x.is_scalar ? y : x).dtype) <= integer;
      return {is_mixed && dtype == f32 ? f64 : wide, boolean, boolean};
    }
  }
  return {wide, wide, dtype};
}

NodePtr call_node(const Function& function, const std::vector<Array>& operands, const Types& types) {
  Node call = {.form = Node::Form::call, .type = types.node, .function = &function};
  for (const Array& operand : operands) {
    const bool is_condition = function.typing == Typing::selection && call.operands.empty();
    const bool saturates = function.typing == Typing::ordering && operand.dtype == i64 &&
                           kind_of(types.operands) == integer && types.operands != i64;
    call.operands.push_back(saturates ? call_node(kSaturate, {operand}, {i64, types.operands, types.operands})
                                      : convert_node(operand.node, is_condition ? boolean : types.operands));
  }
  const NodePtr node = make_node(std::move(call));
  return kind_of(types.result) == integer ? convert_node(node, types.result) : node;
}

// Cheaper forms, whose errors are far below a half's last place.
constexpr auto kOfHalves = std::to_array<Function>({
    {"exp", 1, "half_exp({x})", real, real},
    {"sigmoid", 1, "half_logistic({x})", real, real, "activations.cuh"},
    {"silu", 1, "half_swish({x}, 1.0f)", real, real, "activations.cuh"},
    {"qgelu", 1, "half_swish({x}, 1.702f)", real, real, "activations.cuh"},
    {"gelu_tanh", 1, "half_gelu_tanh({x})", real, real, "activations.cuh"},
});

// The function of the base alone that raises it to this power, if there is one.
const Function* fixed_power(double exponent, Kind kind) {
  if (exponent == 1) return find_function("positive");
  if (exponent == 2) return find_function("square");
  if (exponent == 3) return &kCube;
  if (exponent == 0.5) return find_function("sqrt");
  if (exponent == -0.5 && kind == real) return find_function("rsqrt");
  return exponent == -1 ? find_function("reciprocal") : nullptr;
}

}  // namespace

double literal_of(const Array& x) {
  if (x.integer && x.integer_sources.empty()) return static_cast<double>(*x.integer);
  const bool is_negated = x.node->function == find_function("negative");
  const Node& node = is_negated ? *x.node->operands[0] : *x.node;
  if (!x.is_scalar || node.form != Node::Form::constant || node.type != f64) return NAN;
  return is_negated ? -node.number.number().real() : node.number.number().real();
}

Array apply(Program& program, const Function& function, std::vector<Array> operands) {
  const bool is_scalar = std::ranges::all_of(operands, &Array::is_scalar);
  Types types = types_of(function, operands, is_scalar);
  const double exponent = function.is_builtin("pow") ? literal_of(operands[1]) : NAN;
  if (exponent < 0 && kind_of(types.result) == integer) {
    // Python's 10 ** -3 is a real, and NumPy refuses the same of an array.
    if (!is_scalar) fail(ErrorCode::dtype, "an integer has no negative power; make the exponent a real");
    types = {f64, f64, f64};
  }

  Array result = {nullptr, types.result, {}, is_scalar};
  for (const Array& operand : operands) result.shape = broadcast_shapes(result.shape, operand.shape);
  const Array& x = operands.front();
  const Array& y = operands.back();
  if (x.integer && y.integer && function.on_integers != nullptr && result.dtype == i64) {
    result.integer = function.on_integers(*x.integer, *y.integer);
    result.integer_sources = x.integer_sources;
    result.integer_sources.insert(y.integer_sources.begin(), y.integer_sources.end());
  }

  const Function* cheaper = fixed_power(exponent, kind_of(types.result));
  if (cheaper != nullptr) operands.pop_back();
  const auto* of_halves =
      std::ranges::find_if(kOfHalves, [&](const Function& form) { return function.is_builtin(form.name); });
  if (of_halves != kOfHalves.end() && compute_dtype(types.result) != types.result) cheaper = of_halves;
  const Function& called = cheaper != nullptr ? *cheaper : function;
  result.node = call_node(called, operands, types);
  while (!fits_one_kernel(result.node, result.shape)) {
    Array& largest = *std::ranges::max_element(operands, {}, [](const Array& a) {
      return nodes_of(a.node).size() + with_indices(views_of(a.node)).size();
    });
    largest = copy_to_temporary(program, largest);
    result.node = call_node(called, operands, types);
  }
  return result;
}

Array apply(Program& program, std::string_view name, std::vector<Array> operands) {
  return apply(program, *find_function(name), std::move(operands));
}

}  // namespace kiln
