#include "runtime/lowering/lambdas.hpp"

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

using Form = Object::Form;

bool reach_variables(const Roots& roots) {
  return std::ranges::count(nodes_of(roots), Node::Form::variable, &Node::form) > 0;
}

NodePtr element_node(const View& table, std::vector<NodePtr> indices) {
  return make_node(
      {.form = Node::Form::element, .type = table.dtype, .operands = std::move(indices), .view = table});
}

}  // namespace

Object variable(std::string_view name, DType dtype, Int bound) {
  const Node node = {.form = Node::Form::variable, .type = dtype, .number = bound, .text = std::string(name)};
  return {.form = Form::array, .text = name, .array = {make_node(node), dtype}};
}

bool has_variables(const Object& object) {
  return object.form == Form::array ? reach_variables({object.array.node})
                                    : std::ranges::any_of(object.items, has_variables);
}

Object element_of(Program& program, const Object& base, const Object& index) {
  if (base.form != Form::partly_indexed && (base.form != Form::array || has_variables(base))) {
    fail(ErrorCode::argument,
         "a lambda can index only a tensor that does not depend on its parameters, and not {}",
         base.quoted());
  }
  Object element = {.form = Form::partly_indexed, .array = base.array, .items = base.items};
  for (const Object& item : index.form == Form::tuple && !index.is_list ? index.items : std::vector{index}) {
    if (item.form != Form::array || kind_of(item.array.dtype) != Kind::integer || !item.array.shape.empty()) {
      fail(ErrorCode::dtype, "beside a lambda's parameters, each index must be one integer, and {} is not",
           item.quoted());
    }
    element.items.push_back(item);
  }
  const std::size_t rank = base.array.shape.size();
  if (element.items.size() > rank) {
    fail(ErrorCode::shape, "a tensor of rank {} takes as many indices, and not {}", rank,
         element.items.size());
  }
  if (element.items.size() < rank) return element;
  std::vector<NodePtr> indices;
  indices.reserve(rank);
  for (const Object& item : element.items) indices.push_back(converted(item.array, i64));
  const Array table = as_tensor(base.array);
  return object_of({element_node(unrounded_view(program, table), std::move(indices)), table.dtype});
}

Array apply_lambda(Program& program, std::string_view name, const Object& lambda,
                   const std::vector<Object>& variables) {
  if (lambda.form != Form::lambda) {
    fail(ErrorCode::dtype, "{} must be a lambda, which may index a tensor with its parameters", name);
  }
  const std::size_t first_step = program.steps.size();
  Array value = lambda.invoke(variables).as_array();
  const auto has_variables = [](const Step& step) { return reach_variables(roots_of(step)); };
  if (std::ranges::any_of(std::span(program.steps).subspan(first_step), has_variables)) {
    fail(ErrorCode::argument,
         "{} may only apply pointwise functions to its parameters, and no more than fit one kernel", name);
  }
  if (!value.shape.empty()) {
    fail(ErrorCode::shape, "{} must give one value, and not {}; index each tensor with its parameters", name,
         to_string(value.dtype, value.shape));
  }
  return value;
}

NodePtr as_formula(Program& program, const Array& value, DType type) {
  return replace_loads(converted(value, type), [&](const View& single) {
    View table = stored_view(program, array_of(single));
    table.layout = insert_axis(table.layout, 0);
    return element_node(table, {constant(0).node});
  });
}

}  // namespace kiln
