#include "runtime/lowering/object.hpp"

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/syntax/advice.hpp"

namespace kiln {

using Form = Object::Form;

std::string Object::quoted() const {
  constexpr std::size_t kLongest = 40;
  return formatted("'{}'", shortened(text, kLongest));
}

const Array& Object::as_array() const {
  if (form == Form::partly_indexed) {
    fail(ErrorCode::shape, "a lambda works on single elements, and {} has {} of its {} indices", quoted(),
         items.size(), array.shape.size());
  }
  if (form != Form::array) {
    fail(ErrorCode::dtype, "{} is not a tensor or a number{}", quoted(),
         form == Form::tuple ? formatted(", but a tuple of {}", items.size()) : "");
  }
  return array;
}

bool Object::as_truth() const {
  if (form != Form::array || array.node->form != Node::Form::constant || array.dtype != boolean) {
    fail(ErrorCode::dtype, "{} must be True or False, written in the program", quoted());
  }
  return array.node->number.integer() != 0;
}

DType Object::as_dtype() const {
  if (form != Form::dtype) fail(ErrorCode::dtype, "{} is not a dtype, such as f16", quoted());
  return dtype;
}

Int Object::as_integer(Program& program) const {
  if (!array.is_integer_scalar()) {
    fail(ErrorCode::dtype,
         "{} must be an integer: a literal, an integer argument, x.shape[i], or arithmetic on those",
         quoted());
  }
  program.frozen.insert(array.host->arguments.begin(), array.host->arguments.end());
  return array.host->value.checked_integer(quoted());
}

Dims Object::as_integers(Program& program) const {
  if (form != Form::tuple) return {as_integer(program)};
  Dims integers;
  for (const Object& item : items) integers.push_back(item.as_integer(program));
  return integers;
}

Object object_of(Array array) { return {.form = Form::array, .array = std::move(array)}; }

Object attribute(Program& program, const Object& base, std::string_view name) {
  if (name == "T") return object_of(viewed(program, base.as_array(), transpose));
  if (name == "mT") {
    if (base.as_array().rank() < 2) fail(ErrorCode::shape, ".mT needs rank 2 or more");
    return object_of(viewed(program, base.array,
                            [](const Layout& layout) { return transposed({.layout = layout}).layout; }));
  }
  if (name != "shape") {
    fail(ErrorCode::name, "a tensor has .T, .mT and .shape, but no '{}'{}", name, advice_on_attribute(name));
  }
  Object shape = {.form = Form::tuple};
  for (const Int extent : base.as_array().shape) shape.items.push_back(object_of(launch_scalar(extent)));
  return shape;
}

}  // namespace kiln
