#include "runtime/language/object.hpp"

#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

using Form = Object::Form;

Object tuple_item(Program& program, Object& tuple, const Object& index) {
  const Int position = index.as_integer(program);
  const Int count = std::ssize(tuple.items);
  if (position < -count || position >= count) {
    fail(ErrorCode::shape, "index {} is out of range for {}, which has {} items", position, tuple.quoted(),
         count);
  }
  return std::move(tuple.items[position < 0 ? position + count : position]);
}

Layout indexed(Program& program, Layout layout, const std::vector<Object>& indices) {
  const auto count = [&](Form form) { return std::ranges::count(indices, form, &Object::form); };
  const Int consumed = std::ssize(indices) - count(Form::none) - count(Form::ellipsis);
  if (count(Form::ellipsis) > 1) fail(ErrorCode::syntax, "an index can hold only one '...'");
  if (count(Form::none) > kMaxRank) {
    fail(ErrorCode::limit, "{} new axes are beyond the limit on rank, of {}", count(Form::none), kMaxRank);
  }
  if (consumed > layout.rank()) {
    fail(ErrorCode::shape, "{} indices are too many for rank {}", consumed, layout.rank());
  }
  const auto skipped = static_cast<int>(layout.rank() - consumed);

  const auto bound = [&](const Object& object) {
    return object.is_none() ? std::nullopt : std::optional(object.as_integer(program));
  };
  int axis = 0;
  for (const Object& index : indices) {
    if (index.form == Form::ellipsis) {
      axis += skipped;
    } else if (index.is_none()) {
      layout = insert_axis(layout, axis++);
    } else if (index.form == Form::slice) {
      layout = slice(layout, axis++, bound(index.items[0]), bound(index.items[1]),
                     bound(index.items[2]).value_or(1));
    } else {
      layout = select(layout, axis, index.as_integer(program));
    }
  }
  return layout;
}

}  // namespace

std::string Object::quoted() const {
  constexpr std::size_t kLongest = 40;
  return formatted("'{}{}'", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

const Array& Object::as_array() const {
  if (form != Form::array) fail(ErrorCode::dtype, "{} is not a tensor or a number", quoted());
  return array;
}

bool Object::as_truth() const {
  if (form != Form::array || array.node->form != Node::Form::constant || array.dtype != boolean) {
    fail(ErrorCode::dtype, "{} must be True or False", quoted());
  }
  return array.node->number.integer() != 0;
}

DType Object::as_dtype() const {
  if (form != Form::dtype) fail(ErrorCode::dtype, "{} is not a dtype, such as f16", quoted());
  return dtype;
}

Int Object::as_integer(Program& program) const {
  if (!array.integer) {
    fail(ErrorCode::dtype,
         "{} must be an integer: a literal, an integer argument, x.shape[i], or arithmetic on those",
         quoted());
  }
  program.frozen.insert(array.integer_sources.begin(), array.integer_sources.end());
  return *array.integer;
}

Dims Object::as_integers(Program& program) const {
  if (form != Form::tuple) return {as_integer(program)};
  Dims integers;
  for (const Object& item : items) integers.push_back(item.as_integer(program));
  return integers;
}

Object object_of(Array array) { return {.form = Form::array, .array = std::move(array)}; }

Object subscript(Program& program, Object& base, const Object& index) {
  if (base.form == Form::tuple) return tuple_item(program, base, index);
  const std::vector<Object> indices = index.form == Form::tuple ? index.items : std::vector{index};
  return object_of(viewed(program, base.as_array(),
                          [&](const Layout& layout) { return indexed(program, layout, indices); }));
}

Object attribute(Program& program, const Object& base, std::string_view name) {
  if (name == "T") return object_of(viewed(program, base.as_array(), transpose));
  if (name != "shape") fail(ErrorCode::name, "unknown attribute '{}'; a tensor has .T and .shape", name);
  Object shape = {.form = Form::tuple};
  for (const Int extent : base.as_array().shape) shape.items.push_back(object_of(launch_scalar(extent)));
  return shape;
}

}  // namespace kiln
