#include "runtime/lowering/definitions.hpp"

#include <array>
#include <map>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/indexing.hpp"
#include "runtime/lowering/scope.hpp"

namespace kiln {
namespace {

struct Row {
  std::string_view head;
  std::string_view body;
};

// Every name in a body is a local value, and the result is the last one assigned. A parameter whose default
// is None is optional: while it is None, the statements that read it are skipped. Functions that start with
// `_` are the helpers below, which programs cannot call.
constexpr auto kRows = std::to_array<Row>({
    {"clip(x, min=None, max=None)", "x = _ordered(x); x = maximum(x, min); x = minimum(x, max)"},

    {"softmax(x, axis=-1)",
     "x = _real(x); e = exp(x - _row_max(x, axis)); y = e * reciprocal(sum(e, axis, keepdims=True))"},
    {"log_softmax(x, axis=-1)",
     "x = _real(x); d = x - _row_max(x, axis); y = d - log(sum(exp(d), axis, keepdims=True))"},
    {"rms_norm(x, weight=None, eps=_epsilon(x))",
     "x = _real(x); y = x * rsqrt(mean(x * x, -1, keepdims=True) + eps); y *= weight"},
    {"layer_norm(x, weight=None, bias=None, eps=1e-5)",
     "x = _real(x); d = x - mean(x, -1, keepdims=True); y = d * rsqrt(mean(d * d, -1, keepdims=True) + eps);"
     "y *= weight; y += bias"},

    {"flatnonzero(x, size, fill=-1)",
     "x = reshape(x, -1); p = searchsorted(cumsum(x != 0), arange(_count(size)), 'right'); p = where(p < "
     "x.shape[0], p, _index(fill))"},

    {"dequantize(q, scales, zeros=None, bits=4)",
     "c = cast(_codes(q, bits), f32); z = 2 ** (bits - 1); z = _for_each(c, zeros, 'zeros');"
     "y = _rounded((c - z) * _for_each(c, scales, 'scales'), scales)"},

    {"geglu(x)", "a, b = _halves(x); y = gelu_tanh(a) * b"},
    {"qgeglu(x)", "a, b = _halves(x); y = qgelu(a) * b"},
    {"swiglu(x)", "a, b = _halves(x); y = silu(a) * b"},
    {"reglu(x)", "a, b = _halves(x); y = relu(a) * b"},
    {"sreglu(x)", "a, b = _halves(x); y = srelu(a) * b"},
    {"clamped_swiglu(x, limit=7.0, alpha=1.702, offset=1.0)",
     "a, b = _halves(x); a = minimum(a, limit); y = a * sigmoid(alpha * a) * (clip(b, -limit, limit) + "
     "offset)"},

    {"geglu_backward(x, dy)", "a, b = _halves(x); d = dy * gelu_tanh_grad(a) * b, dy * gelu_tanh(a)"},
    {"qgeglu_backward(x, dy)", "a, b = _halves(x); d = dy * qgelu_grad(a) * b, dy * qgelu(a)"},
    {"swiglu_backward(x, dy)", "a, b = _halves(x); d = dy * silu_grad(a) * b, dy * silu(a)"},
    {"reglu_backward(x, dy)", "a, b = _halves(x); d = dy * relu_grad(a) * b, dy * relu(a)"},
    {"sreglu_backward(x, dy)", "a, b = _halves(x); d = dy * srelu_grad(a) * b, dy * srelu(a)"},
    {"clamped_swiglu_backward(x, dy, limit=7.0, alpha=1.702, offset=1.0)",
     "a, b = _halves(x); c = minimum(a, limit);"
     "da = where(a > limit, 0, dy * silu_grad(alpha * c) * (clip(b, -limit, limit) + offset));"
     "d = da, where(abs(b) > limit, 0, dy * c * sigmoid(alpha * c))"},
});

// The helpers

const Array& ordered(const Object& x) {
  if (kind_of(x.as_array().dtype) == Kind::complex) fail(ErrorCode::dtype, "'x' cannot be complex");
  return x.array;
}

// Integers become f32 at once, so that no difference or square of them wraps.
Array real(const Object& x) {
  return kind_of(ordered(x).dtype) == Kind::real ? as_tensor(x.array) : cast(x.array, f32);
}

Array epsilon(const Object& x) { return constant(real(x).dtype == f64 ? 0x1p-52 : 0x1p-23); }

Object count(Program& program, const Object& size) {
  if (size.as_integer(program) < 0) fail(ErrorCode::shape, "size cannot be negative");
  return size;
}

// What a softmax subtracts. An empty axis has no largest element, but then there is no result either.
Object row_max(Program& program, const Object& x, Object axis) {
  if (element_count(x.array.shape) == 0) return object_of(constant(0));
  Object keepdims = object_of(constant(true));
  axis.keyword = "axis";
  keepdims.keyword = "keepdims";
  return call(program, "max", {x, axis, keepdims}, {});
}

Object halves(Program& program, const Object& whole) {
  const Array x = real(whole);
  if (x.shape.empty() || x.shape.back() % 2 != 0) {
    fail(ErrorCode::shape, "a gated activation splits the last axis in two, so its extent must be even");
  }
  const auto part = [&](Int start, Int stop) {
    return object_of(viewed(program, x, [&](const Layout& all) { return slice(all, -1, start, stop, 1); }));
  };
  const Int extent = x.shape.back();
  return {.form = Object::Form::tuple, .items = {part(0, extent / 2), part(extent / 2, extent)}};
}

Object codes(Program& program, const Object& q, const Object& bits) {
  const Int count = bits.as_integer(program);
  if (count != 1 && count != 2 && count != 4 && count != 8) {
    fail(ErrorCode::argument, "bits must be 1, 2, 4 or 8, and not {}", count);
  }
  if (q.as_array().dtype != u8) fail(ErrorCode::dtype, "q must be u8; bitcast it first");
  if (q.array.shape.empty()) fail(ErrorCode::shape, "q needs rank 1 or more");
  return count == 8 ? q : call(program, "unpack_bits", {object_of(q.array), object_of(bits.array)}, {});
}

// A group's value, for each of its codes. A last axis of 1 broadcasts as it is.
Object for_each_code(Program& program, const Array& codes, const Object& values, std::string_view name) {
  const Dims& shape = ordered(values).shape;
  const Int groups = shape.empty() ? 1 : shape.back();
  const auto broadcasts = [](Int own, Int whole) { return own == 1 || own == whole; };
  const bool has_rows =
      shape.empty() || (shape.size() <= codes.shape.size() &&
                        std::equal(shape.rbegin() + 1, shape.rend(), codes.shape.rbegin() + 1, broadcasts));
  if (!has_rows || (groups == 0 ? codes.shape.back() != 0 : codes.shape.back() % groups != 0)) {
    fail(ErrorCode::shape,
         "{} of shape {} do not tile weights of shape {}; their last axis must count equal groups along that "
         "of the weights",
         name, to_string(shape), to_string(codes.shape));
  }
  if (groups <= 1) return values;
  return call(program, "repeat",
              {object_of(values.array), object_of(launch_scalar(codes.shape.back() / groups)),
               object_of(constant(-1))},
              {});
}

Array rounded_like(const Array& x, const Array& scales) {
  if (kind_of(scales.dtype) != Kind::real) {
    fail(ErrorCode::dtype, "scales must be real, and not {}", name_of(scales.dtype));
  }
  return cast(x, as_tensor(scales).dtype);
}

Definition read(const Row& row) {
  std::size_t at = row.head.find('(');
  Definition definition = {row.head.substr(0, at), {}, {}, {}, {}};
  std::size_t default_count = 0;
  while (at + 1 < row.head.size()) {
    const std::size_t begin = row.head.find_first_not_of(' ', at + 1);
    at = std::min(row.head.find(',', begin), row.head.size() - 1);
    const std::string_view parameter = row.head.substr(begin, at - begin);
    definition.parameters.push_back(parameter.substr(0, parameter.find('=')));
    if (definition.parameters.back() == parameter) continue;
    definition.text += formatted("{};", parameter);
    ++default_count;
  }
  definition.text += row.body;
  const std::vector<Statement> statements = parse(definition.text);
  definition.defaults.assign(statements.begin(), statements.begin() + default_count);
  definition.body.assign(statements.begin() + default_count, statements.end());
  return definition;
}

class Expansion final : Scope {
 public:
  Expansion(Program& program, const Definition& definition)
      : Scope(program, definition.text), definition_(definition) {}

  Object run(std::vector<Object> arguments) {
    std::set<std::string_view> absent;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view name = definition_.parameters[i];
      if (i >= definition_.required()) {
        Object usual = evaluate(definition_.defaults[i - definition_.required()].value);
        if (usual.is_none() && arguments[i].is_none()) absent.insert(name);
        if (arguments[i].text.empty()) arguments[i] = std::move(usual);
      }
      locals_[name] = std::move(arguments[i]);
    }

    const auto is_absent = [&](const Term& term) {
      return term.form == Term::Form::name && absent.contains(term.text);
    };
    Object value;
    for (const Statement& statement : definition_.body) {
      if (std::ranges::any_of(statement.value, is_absent)) continue;
      value = evaluate(statement.value);
      for (std::size_t i = 0; i < statement.targets.size(); ++i) {
        locals_[statement.targets[i].front().text] =
            statement.targets.size() == 1 ? value : value.items.at(i);
      }
    }
    return value;
  }

 private:
  std::optional<Object> find_variable(const std::string& name) const override {
    const auto found = locals_.find(name);
    return found == locals_.end() ? std::nullopt : std::optional(found->second);
  }

  Object call_function(std::string_view name, const std::vector<Object>& arguments,
                       std::string_view text) override {
    if (name == "_ordered") return object_of(ordered(arguments[0]));
    if (name == "_real") return object_of(real(arguments[0]));
    if (name == "_epsilon") return object_of(epsilon(arguments[0]));
    if (name == "_count") return count(program(), arguments[0]);
    if (name == "_index") return object_of(as_index(program(), arguments[0]));
    if (name == "_row_max") return row_max(program(), arguments[0], arguments[1]);
    if (name == "_halves") return halves(program(), arguments[0]);
    if (name == "_codes") return codes(program(), arguments[0], arguments[1]);
    if (name == "_for_each") {
      return for_each_code(program(), arguments[0].array, arguments[1], arguments[2].string);
    }
    if (name == "_rounded") return object_of(rounded_like(arguments[0].array, arguments[1].array));
    return call(program(), name, arguments, text);
  }

  // The caller's scope marks the place, since the user never sees this text.
  [[noreturn]] void report(const Error& error, Span /*span*/,
                           const std::vector<Object>& /*operands*/) const override {
    fail(error.code(), "{}: {}", definition_.name, error.what());
  }

  const Definition& definition_;
  std::map<std::string_view, Object> locals_;
};

}  // namespace

const std::vector<Definition>& all_definitions() {
  static const auto& definitions = *[] {
    auto* all = new std::vector<Definition>;
    for (const Row& row : kRows) all->push_back(read(row));
    return all;
  }();
  return definitions;
}

const Definition* find_definition(std::string_view name) {
  const auto found = std::ranges::find(all_definitions(), name, &Definition::name);
  return found == all_definitions().end() ? nullptr : &*found;
}

Object expand(Program& program, const Definition& definition, std::vector<Object> arguments) {
  return Expansion(program, definition).run(std::move(arguments));
}

}  // namespace kiln
