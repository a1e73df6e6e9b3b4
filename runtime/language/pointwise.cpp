#include "runtime/language/pointwise.hpp"

#include <array>

#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

using Unsigned = std::uint64_t;

Int add(Int x, Int y) { return static_cast<Int>(static_cast<Unsigned>(x) + static_cast<Unsigned>(y)); }
Int multiply(Int x, Int y) { return static_cast<Int>(static_cast<Unsigned>(x) * static_cast<Unsigned>(y)); }
Int negative(Int x, Int /*unused*/) { return multiply(x, -1); }
Int subtract(Int x, Int y) { return add(x, multiply(y, -1)); }
Int maximum(Int x, Int y) { return std::max(x, y); }
Int minimum(Int x, Int y) { return std::min(x, y); }

Int floor_divide(Int x, Int y) {
  if (y == 0 || y == -1) return multiply(x, y);
  return (x / y) - static_cast<Int>(x % y != 0 && (x < 0) != (y < 0));
}

Int remainder(Int x, Int y) { return y == 0 ? 0 : subtract(x, multiply(floor_divide(x, y), y)); }

using enum Kind;

constexpr auto kFunctions = std::to_array<Function>({
    {"add", 2, "add({x}, {y})", truth, complex, add},
    {"subtract", 2, "subtract({x}, {y})", integer, complex, subtract},
    {"multiply", 2, "multiply({x}, {y})", truth, complex, multiply},
    {"divide", 2, "{x} / {y}", real, complex},
    {"floor_divide", 2, "floor_divide({x}, {y})", integer, real, floor_divide},
    {"remainder", 2, "floor_remainder({x}, {y})", integer, real, remainder},
    {"negative", 1, "negative({x})", integer, complex, negative},
    {"maximum", 2, "maximum({x}, {y})", truth, real, maximum},
    {"minimum", 2, "minimum({x}, {y})", truth, real, minimum},
    {"exp", 1, "exp({x})", real, complex},
    {"log", 1, "log({x})", real, complex},
    {"sqrt", 1, "sqrt({x})", real, real},
    {"tanh", 1, "tanh({x})", real, real},
    {"relu", 1, "maximum({x}, {T}(0))", integer, real},
    {"gelu", 1, "{x} * normcdf({x})", real, real},
    {"silu", 1, "{x} / (1 + exp(-{x}))", real, real},
});

DType result_dtype(const Function& function, const Array& x, const Array& y) {
  DType dtype = promote(x.dtype, y.dtype);
  if (x.is_scalar && !y.is_scalar) dtype = promote_with_scalar(y.dtype, kind_of(x.dtype));
  if (y.is_scalar && !x.is_scalar) dtype = promote_with_scalar(x.dtype, kind_of(y.dtype));
  if (kind_of(dtype) < real && function.lowest == real) return x.is_scalar && y.is_scalar ? f64 : f32;
  if (kind_of(dtype) < function.lowest || kind_of(dtype) > function.highest) {
    fail(ErrorCode::dtype, "{} does not take {}", function.name, name_of(dtype));
  }
  return dtype;
}

NodePtr call_node(const Function& function, const std::vector<Array>& operands, DType dtype) {
  // An integer scalar enters with all its bits, so that u8 // 300 is not u8 // 44.
  const bool is_wide = kind_of(dtype) == integer && std::ranges::any_of(operands, &Array::is_scalar);
  Node call = {.form = Node::Form::call, .type = is_wide ? i64 : compute_dtype(dtype), .function = &function};
  for (const Array& operand : operands) call.operands.push_back(convert_node(operand.node, call.type));
  return convert_node(make_node(std::move(call)), compute_dtype(dtype));
}

}  // namespace

const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

Array apply(Program& program, const Function& function, std::vector<Array> operands) {
  const Array& x = operands.front();
  const Array& y = operands.back();
  const DType dtype = result_dtype(function, x, y);
  Array result = {nullptr, dtype, broadcast_shapes(x.shape, y.shape), x.is_scalar && y.is_scalar};
  if (x.integer && y.integer && function.on_integers != nullptr) {
    result.integer = function.on_integers(*x.integer, *y.integer);
    result.integer_sources = x.integer_sources;
    result.integer_sources.insert(y.integer_sources.begin(), y.integer_sources.end());
  }

  result.node = call_node(function, operands, dtype);
  while (!fits_one_kernel(result.node, result.shape)) {
    Array& largest =
        *std::ranges::max_element(operands, {}, [](const Array& a) { return nodes_of(a.node).size(); });
    largest = copy_to_temporary(program, largest);
    result.node = call_node(function, operands, dtype);
  }
  return result;
}

}  // namespace kiln
