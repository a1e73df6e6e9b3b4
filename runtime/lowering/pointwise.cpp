// How a pointwise function's call gets its dtype, its shape and its node.
#include "runtime/lowering/pointwise.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"

namespace kiln {
namespace {

using enum Kind;

// A power of -0 or -inf is that of 0 or inf, where a root would keep the sign or give NaN.
constexpr Function kHalfPower = {"sqrt", 1, "sqrt({x} == 0 || is_infinite({x}) ? fabs({x}) : {x})", real,
                                 real};
constexpr Function kNegativeHalfPower = {"rsqrt", 1, "rsqrt({x} == 0 || is_infinite({x}) ? fabs({x}) : {x})",
                                         real, real};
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
  const DType wide =
      kind_of(dtype) == integer && dtype != u64 && (x.is_scalar || y.is_scalar) ? i64 : computed;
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

NodePtr typed_call(const Function& function, const std::vector<Array>& operands, const Types& types) {
  Node call = {.form = Node::Form::call, .type = types.node, .function = &function};
  for (const Array& operand : operands) {
    const bool is_condition = function.typing == Typing::selection && call.operands.empty();
    const bool saturates = function.typing == Typing::ordering && operand.dtype == i64 &&
                           kind_of(types.operands) == integer && size_of(types.operands) < 8;
    call.operands.push_back(saturates
                                ? typed_call(kSaturate, {operand}, {i64, types.operands, types.operands})
                                : converted(operand, is_condition ? boolean : types.operands));
  }
  const NodePtr node = make_node(std::move(call));
  return kind_of(types.result) == integer ? convert_node(node, types.result) : node;
}

constexpr Function kMultiplyAdd = {"multiply_add", 3, "fma({x}, {y}, {z})", real, real};
constexpr Function kMultiplySubtract = {"multiply_add", 3, "fma({x}, {y}, -{z})", real, real};
constexpr Function kSubtractProduct = {"multiply_add", 3, "fma(-{x}, {y}, {z})", real, real};

// A real sum or difference with a product, as one operation. That is left out where the other term comes from
// an earlier step, which may have rounded the same product: x * s - max(x * s) must cancel.
NodePtr contracted(const Program& program, const NodePtr& sum) {
  const auto is_given = [&](const View& view) {
    const int base = program.base_of(view.buffer);
    return base == kPositions ||
           (program.buffers[base].role == Buffer::Role::argument && !program.assigned.contains(base));
  };
  const bool subtracts = sum->calls("subtract");
  if (kind_of(sum->type) != real || (!subtracts && !sum->calls("add"))) return sum;
  for (const int side : {0, 1}) {
    const Node& product = *sum->operands[side];
    const NodePtr& term = sum->operands[1 - side];
    if (!(product.calls("multiply") || product.calls("square")) ||
        !std::ranges::all_of(views_of(term), is_given)) {
      continue;
    }
    const Function& fused = !subtracts ? kMultiplyAdd : side == 0 ? kMultiplySubtract : kSubtractProduct;
    return call_node(fused, sum->type, {product.operands.front(), product.operands.back(), term});
  }
  return sum;
}

constexpr std::string_view kDivision = "functions/division.cuh";
constexpr Function kInvert = {"divide", 1, "invert_divisor({x})", real, real, kDivision};
constexpr Function kDivide = {"divide", 3, "divide_by({x}, {y}, {z})", real, real, kDivision};
constexpr Function kDivideModest = {"divide", 3, "divide_modest_by({x}, {y}, {z})", real, real, kDivision};

// Whether it is widened from a dtype whose finite values are 0, or lie between 2^-24 and 2^63.
bool is_modest(const Node& node) {
  if (node.form != Node::Form::convert) return false;
  const DType from = node.operands[0]->type;
  return kind_of(from) <= integer || from == f16 || is_fp8(from);
}

// The same quotient, from a reciprocal of the scalar that is worked out once.
NodePtr by_reciprocal(const Node& quotient) {
  const NodePtr& x = quotient.operands[0];
  const NodePtr& divisor = quotient.operands[1];
  const NodePtr inverse = call_node(kInvert, f32, {divisor});
  return call_node(is_modest(*x) ? kDivideModest : kDivide, f32, {x, divisor, inverse});
}

// Cheaper forms, whose errors are far below a half's last place.
constexpr auto kOfHalves = std::to_array<Function>({
    {"exp", 1, "half_exp({x})", real, real},
    {"sigmoid", 1, "half_logistic({x})", real, real, "functions/activations.cuh"},
    {"silu", 1, "half_swish({x}, 1.0f)", real, real, "functions/activations.cuh"},
    {"qgelu", 1, "half_swish({x}, 1.702f)", real, real, "functions/activations.cuh"},
    {"gelu_tanh", 1, "half_gelu_tanh({x})", real, real, "functions/activations.cuh"},
});

// As -3 or -x.shape[0] is. A dtype may depend on that, but not on the value of an extent or an argument.
bool is_always_negative(const Array& x) {
  const Node& node = *x.node;
  const bool is_negated_extent = x.host && node.calls("negative") &&
                                 node.operands[0]->form == Node::Form::scalar && x.host->arguments.empty();
  return literal_of(x) < 0 || is_negated_extent;
}

std::optional<HostScalar> on_host(Program& program, const Function& function,
                                  const std::vector<Array>& operands, DType result) {
  std::vector<const HostScalar*> scalars;
  for (const Array& operand : operands) {
    if (!operand.host) return std::nullopt;
    scalars.push_back(&*operand.host);
  }
  // Python would take the bools of any other function for integers.
  if (function.on_host == nullptr || (result != i64 && function.typing != Typing::predicate)) {
    return std::nullopt;
  }
  return program.arithmetic.call(function.on_host, scalars);
}

// No dtype holds both a u64 and a negative scalar. Any u64 is above such a scalar, as 1 is above 0.
void order_beside_u64(Program& program, Typing typing, std::vector<Array>& operands) {
  if ((typing != Typing::predicate && typing != Typing::ordering) || operands.size() != 2) return;
  Array& scalar = operands[operands[0].is_scalar ? 0 : 1];
  Array& tensor = operands[operands[0].is_scalar ? 1 : 0];
  if (tensor.dtype != u64 || !scalar.is_scalar || scalar.dtype != i64) return;
  const Array is_negative = apply(program, "less", {scalar, constant(0)});
  scalar = apply(program, "where", {is_negative, constant(0), cast(scalar, u64)});
  if (typing == Typing::predicate) tensor = apply(program, "where", {is_negative, constant(1), tensor});
}

// The function of the base alone that raises it to this power, if there is one.
const Function* fixed_power(double exponent, Kind kind) {
  if (exponent == 1) return find_function("positive");
  if (exponent == 2) return find_function("square");
  if (exponent == 3) return &kCube;
  if (exponent == 0.5) return kind == real ? &kHalfPower : find_function("sqrt");
  if (exponent == -0.5 && kind == real) return &kNegativeHalfPower;
  return exponent == -1 ? find_function("reciprocal") : nullptr;
}

}  // namespace

Array apply(Program& program, const Function& function, std::vector<Array> operands) {
  order_beside_u64(program, function.typing, operands);
  const bool is_scalar = std::ranges::all_of(operands, &Array::is_scalar);
  Types types = types_of(function, operands, is_scalar);
  const double exponent = function.is_builtin("pow") ? literal_of(operands[1]) : NAN;
  if (function.is_builtin("pow") && is_always_negative(operands[1]) && kind_of(types.result) == integer) {
    // Python's 10 ** -3 is a real, and NumPy refuses the same of an array.
    if (!is_scalar) fail(ErrorCode::dtype, "an integer has no negative power; make the exponent a real");
    types = {f64, f64, f64};
  }

  if (operands.size() > 1) note_promotion(program, operands.end()[-2], operands.back());

  Array result = {nullptr, types.result, {}, is_scalar};
  for (const Array& operand : operands) result.shape = broadcast_shapes(result.shape, operand.shape);
  result.host = on_host(program, function, operands, result.dtype);
  if (result.host && result.dtype == boolean) {
    result.node = converted(result, boolean);
    return result;
  }
  // The device keeps to wrapping integers, for where the result meets an integer tensor.
  if (result.host) {
    for (Array& operand : operands) operand.host.reset();
  }

  const Function* cheaper = fixed_power(exponent, kind_of(types.result));
  if (cheaper != nullptr) operands.pop_back();
  const auto* of_halves =
      std::ranges::find_if(kOfHalves, [&](const Function& form) { return function.is_builtin(form.name); });
  if (of_halves != kOfHalves.end() && compute_dtype(types.result) != types.result) cheaper = of_halves;
  const Function& called = cheaper != nullptr ? *cheaper : function;
  result.node = typed_call(called, operands, types);
  while (!fits_one_kernel(result.node, result.shape)) {
    Array& largest = *std::ranges::max_element(operands, {}, [](const Array& a) {
      return nodes_of(a.node).size() + with_indices(views_of(a.node)).size();
    });
    largest = copy_to_temporary(program, largest);
    result.node = typed_call(called, operands, types);
  }
  if (program.may_contract) {
    result.node = contracted(program, result.node);
  } else if (result.node->calls("divide") && types.node == f32 && !is_scalar && operands[1].is_scalar) {
    const NodePtr quotient = by_reciprocal(*result.node);
    if (fits_one_kernel(quotient, result.shape)) result.node = quotient;
  }
  return result;
}

Array apply(Program& program, std::string_view name, std::vector<Array> operands) {
  return apply(program, *find_function(name), std::move(operands));
}

}  // namespace kiln
