// The functions that are not rows of the pointwise table.
#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/attention.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/definitions.hpp"
#include "runtime/lowering/microscaling.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/lowering/reductions.hpp"
#include "runtime/syntax/advice.hpp"

namespace kiln {
namespace {

ReducedAxes reduced_axes(const Call& call) {
  return {call.has(1) ? std::optional(call.integers(1)) : std::nullopt, call.truth(2), call.text};
}

// Python's max(x, y) takes two values, where NumPy's takes an axis.
void refuse_second_operand(const Call& call, std::string_view name) {
  const Object& second = call.arguments[1];
  if (second.form != Object::Form::array || !second.keyword.empty()) return;
  if (second.array.is_integer_scalar() && !(call.array(0).is_scalar && call.array(0).shape.empty())) return;
  fail(ErrorCode::dtype,
       "{0}(x, axis) is a reduction, whose axis must be an integer; to compare two values, write {0}imum(x, "
       "y)",
       name);
}

template <Reducer Which>
Array lower_reduction(const Call& call) {
  if (Which == Reducer::max || Which == Reducer::min) {
    refuse_second_operand(call, Which == Reducer::max ? "max" : "min");
  }
  return reduce(call.program, Which, call.array(0), reduced_axes(call));
}

Array lower_variance(const Call& call) {
  return variance(call.program, call.array(0), reduced_axes(call), call.array_or(3, 0));
}

Array lower_deviation(const Call& call) { return apply(call.program, "sqrt", {lower_variance(call)}); }

// A slice of all the integers, so its bounds count like extents.
Array lower_arange(const Call& call) {
  const Int start = call.has(1) ? call.integer(0) : 0;
  const Int stop = call.integer(call.has(1) ? 1 : 0);
  const Int step = call.has(2) ? call.integer(2) : 1;
  if (step == 0) fail(ErrorCode::shape, "arange's step cannot be 0");
  constexpr Int kFarthest = Int{1} << 55;
  if (std::min({start, stop, step}) < -kFarthest || std::max({start, stop, step}) > kFarthest) {
    fail(ErrorCode::limit, "arange's arguments must lie within 2^55 of 0");
  }
  const Int count = ceil_div(std::max<Int>(step > 0 ? stop - start : start - stop, 0), std::abs(step));
  return array_of({kPositions, i64, {{count}, {step}, start}});
}

Precision precision_of(const Call& call, int i) {
  const std::string name = call.has(i) ? call.arguments[i].string : "exact";
  const Precision precision = name == "tf32"    ? Precision::tf32
                              : name == "split" ? Precision::split
                                                : Precision::exact;
  if (precision == Precision::exact && name != "exact") {
    fail(ErrorCode::name, R"(precision must be "exact", "tf32" or "split")");
  }
  return precision;
}

// With a dtype, the operands are cast to it first. But halves sum in f32 as it is, and on the tensor cores.
Array lower_product(const Call& call, int dtype_place,
                    const std::function<Array(const Array&, const Array&)>& multiply) {
  const Array& a = call.array(0);
  const Array& b = call.array(1);
  if (!call.has(dtype_place)) return multiply(a, b);
  const DType dtype = call.arguments[dtype_place].as_dtype();
  if (dtype == f32 && is_half(promote(a.dtype, b.dtype))) return cast(multiply(a, b), f32);
  const auto as_dtype = [&](const Array& x) {
    check_storable(x, dtype);
    return cast(fitted(call.program, x, x.shape), dtype);
  };
  const Array left = as_dtype(a);
  return cast(multiply(left, as_dtype(b)), dtype);
}

Array lower_matmul(const Call& call) {
  return lower_product(call, 3, [&](const Array& a, const Array& b) {
    return multiply_matrices(call.program, a, b, precision_of(call, 2), call.text);
  });
}

Object lower_attention(const Call& call) {
  const std::vector<Object>& x = call.arguments;
  return attention(call.program,
                   {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13]},
                   call.text);
}

Array lower_pack(const Call& call) {
  return pack_segments(call.program, call.array(0), call.bounds(1), call.integer(2), call.array_or(3, 0),
                       call.truth(4));
}

Array lower_mask(const Call& call) { return segment_mask(call.program, call.bounds(0), call.integer(1)); }

template <auto Operation>
Array lower_to_rows(const Call& call) {
  return Operation(call.program, call.array(0), call.bounds(1), call.integer(2));
}

template <auto Operation>
Array lower_to_segments(const Call& call) {
  return Operation(call.program, call.array(0), call.bounds(1));
}

Array lower_segment_matmul(const Call& call) {
  if (call.has(5) != call.has(6)) {
    fail(ErrorCode::argument, "give both x_scales and w_scales; either may be 1");
  }
  const auto scales = call.has(5) ? std::optional<Scales>({call.array(5), call.array(6)}) : std::nullopt;
  if (scales && call.has(4)) {
    fail(ErrorCode::argument, "a product with scales gives f32, and takes no dtype; cast its result");
  }
  return lower_product(call, 4, [&](const Array& x, const Array& w) {
    return segment_matmul(call.program, x, w, call.bounds(2), precision_of(call, 3), scales);
  });
}

Array lower_scaled_matmul(const Call& call) {
  if (call.array(0).rank() != 2 || call.array(1).rank() != 2) {
    fail(ErrorCode::shape, "a must be [M, K], and b [K, N]");
  }
  Product product =
      scaled_product(call.program, call.array(0), call.array(1), {call.array(2), call.array(3)});
  return add_product(call.program, product, f32, {call.array(0).shape[0], call.array(1).shape[1]}, call.text);
}

Object lower_quantize(const Call& call) {
  const auto [values, scales] =
      quantize_mx(call.program, call.array(0), call.arguments[1], call.has(2) ? call.integer(2) : -1);
  return {.form = Object::Form::tuple, .items = {object_of(values), object_of(scales)}};
}

Array lower_dequantize(const Call& call) {
  return dequantize_mx(call.program, {call.array(0), call.array(1)}, call.has(2) ? call.integer(2) : -1);
}

Array lower_cast(const Call& call) {
  const Array& x = call.array(0);
  return cast(fitted(call.program, x, x.shape), call.arguments[1].as_dtype());
}

Array lower_permute(const Call& call) {
  return viewed(call.program, call.array(0),
                [&](const Layout& layout) { return permute(layout, call.integers(1)); });
}

Array lower_broadcast(const Call& call) { return broadcast(call.program, call.array(0), call.integers(1)); }

Array lower_reshape(const Call& call) {
  return reshaped(call.program, call.array(0), resolve_reshape(call.array(0).shape, call.integers(1)));
}

Builtins core_builtins() {
  return {
      {"sum", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::sum>},
      {"mean", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::mean>},
      {"max", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::max>},
      {"min", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::min>},
      {"prod", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::prod>},
      {"argmax", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::argmax>},
      {"argmin", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::argmin>},
      {"any", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::any>},
      {"all", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::all>},
      {"logsumexp", {"x", "axis", "keepdims"}, 1, lower_reduction<Reducer::logsumexp>},
      {"var", {"x", "axis", "keepdims", "correction"}, 1, lower_variance},
      {"std", {"x", "axis", "keepdims", "correction"}, 1, lower_deviation},
      {"arange", {"start", "stop", "step"}, 1, lower_arange},
      {"matmul", {"a", "b", "precision", "dtype"}, 2, lower_matmul},
      {"attention",
       {"q", "k", "v", "causal", "scale", "window", "score", "mask", "sinks", "lengths", "pages",
        "query_lengths", "query_offsets", "return_lse"},
       3,
       nullptr,
       lower_attention},
      {"pack_segments", {"x", "lengths", "max_length", "pad", "exact"}, 3, lower_pack},
      {"unpack_segments", {"p", "lengths", "rows"}, 3, lower_to_rows<unpack_segments>},
      {"segment_mask", {"lengths", "max_length"}, 2, lower_mask},
      {"segment_repeat", {"v", "lengths", "rows"}, 3, lower_to_rows<segment_repeat>},
      {"segment_sum", {"x", "lengths"}, 2, lower_to_segments<segment_sum>},
      {"segment_mean", {"x", "lengths"}, 2, lower_to_segments<segment_mean>},
      {"segment_max", {"x", "lengths"}, 2, lower_to_segments<segment_max>},
      {"segment_matmul",
       {"x", "w", "lengths", "precision", "dtype", "x_scales", "w_scales"},
       3,
       lower_segment_matmul},
      {"scaled_matmul", {"a", "b", "a_scales", "b_scales"}, 4, lower_scaled_matmul},
      {"quantize_mx", {"x", "dtype", "axis"}, 2, nullptr, lower_quantize},
      {"dequantize_mx", {"q", "s", "axis"}, 2, lower_dequantize},
      {"cast", {"x", "dtype"}, 2, lower_cast},
      {"permute", {"x", "axes"}, 2, lower_permute},
      {"broadcast_to", {"x", "shape"}, 2, lower_broadcast},
      {"reshape", {"x", "shape"}, 2, lower_reshape},
  };
}

const Builtins& all_builtins() {
  static const auto& builtins = *[] {
    auto* all = new Builtins;
    for (const auto family : {core_builtins, bit_builtins, shape_builtins, scan_builtins, order_builtins,
                              scatter_builtins, random_builtins}) {
      std::ranges::move(family(), std::back_inserter(*all));
    }
    return all;
  }();
  return builtins;
}

const Builtin* find_builtin(std::string_view name) {
  const auto found = std::ranges::find(all_builtins(), name, &Builtin::name);
  return found == all_builtins().end() ? nullptr : &*found;
}

std::vector<std::string_view> parameters_of(const Function& function) {
  if (function.typing == Typing::selection) return {"condition", "x", "y"};
  std::vector<std::string_view> names = {"x", "y", "z", "x4", "x5", "x6", "x7", "x8"};
  names.resize(function.arity);
  return names;
}

[[noreturn]] void refuse_function(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& [known, parameters] : builtin_parameters()) names.push_back(known);
  const std::string advice = advice_on_function(name);
  fail(ErrorCode::name, "unknown function '{}'{}", name, advice.empty() ? suggestion(name, names) : advice);
}

}  // namespace

std::vector<std::pair<std::string_view, std::vector<std::string_view>>> builtin_parameters() {
  std::vector<std::pair<std::string_view, std::vector<std::string_view>>> all;
  for (const Builtin& builtin : all_builtins()) all.emplace_back(builtin.name, builtin.parameters);
  for (const Function& function : all_functions()) all.emplace_back(function.name, parameters_of(function));
  for (const Definition& definition : all_definitions()) {
    all.emplace_back(definition.name, definition.parameters);
  }
  return all;
}

bool is_builtin(std::string_view name) {
  return find_builtin(name) != nullptr || find_function(name) != nullptr || find_definition(name) != nullptr;
}

Object call(Program& program, std::string_view name, const std::vector<Object>& arguments,
            std::string_view text) {
  if (const Builtin* builtin = find_builtin(name)) {
    const Call bound = {program, text,
                        bind_arguments({name, builtin->parameters, builtin->required}, arguments)};
    return builtin->lower != nullptr ? object_of(builtin->lower(bound)) : builtin->lower_object(bound);
  }
  const Function* function = find_function(name);
  // Definitions come last, since the first look among them parses them all.
  if (function == nullptr) {
    const Definition* definition = find_definition(name);
    if (definition == nullptr) refuse_function(name);
    const Callee composite = {name, definition->parameters, definition->required()};
    return expand(program, *definition, bind_arguments(composite, arguments));
  }
  return call(program, *function, arguments);
}

Object call(Program& program, const Function& function, const std::vector<Object>& arguments) {
  const Callee pointwise = {function.name, parameters_of(function), static_cast<std::size_t>(function.arity)};
  std::vector<Array> operands;
  for (const Object& argument : bind_arguments(pointwise, arguments)) {
    // The names above need not be those of a user's source.
    if (function.user_code != nullptr && !argument.keyword.empty()) {
      fail(ErrorCode::argument, "{} takes its operands in order, and not by name", function.name);
    }
    operands.push_back(argument.as_array());
  }
  return object_of(apply(program, function, std::move(operands)));
}

}  // namespace kiln
