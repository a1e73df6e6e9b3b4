#include "runtime/lowering/scope.hpp"

#include <limits>
#include <numbers>
#include <utility>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/lambdas.hpp"
#include "runtime/lowering/microscaling.hpp"
#include "runtime/syntax/advice.hpp"

namespace kiln {

using Form = Term::Form;

namespace {

bool is_tuple(const Object& object) { return object.form == Object::Form::tuple; }

// With the items of each starred one in its place.
std::vector<Object> spread(std::vector<Object> objects) {
  std::vector<Object> items;
  for (Object& object : objects) {
    const std::span added = object.form == Object::Form::starred ? object.items : std::span(&object, 1);
    std::ranges::move(added, std::back_inserter(items));
  }
  return items;
}

}  // namespace

Object Scope::evaluate(const Expression& expression) {
  std::vector<Object> stack;
  for (const Term& term : expression) {
    refuse_member_of_module(term, &term != &expression.back() ? &term + 1 : nullptr);
    const auto first = stack.end() - term.arity;
    std::vector<Object> operands(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
    stack.erase(first, stack.end());
    const std::string_view text = text_.substr(term.span.begin, term.span.end - term.span.begin);
    const bool takes_part =
        term.form == Form::subscript || term.form == Form::attribute || term.form == Form::keyword;
    const bool is_place = takes_part && operands[0].is_place;
    try {
      stack.push_back(evaluate(term, text, operands));
    } catch (const Error& error) {
      // One from the body of a lambda has its place already.
      if (std::exchange(has_reported_, true)) throw;
      report(error, term.span, operands);
    }
    if (term.form != Form::name) stack.back().is_place = is_place;
    stack.back().keyword = term.form == Form::keyword ? term.text : "";
    if (term.form != Form::keyword) stack.back().text = text;
  }
  return std::move(stack.back());
}

// As in np.inf. An argument may have a module's name.
void Scope::refuse_member_of_module(const Term& term, const Term* next) const {
  if (term.form != Form::name || next == nullptr || next->form != Form::attribute || find_name(term.text) ||
      !is_module(term.text)) {
    return;
  }
  report({ErrorCode::name, "a program has no modules" + advice_on_attribute(next->text)}, next->span, {});
}

std::optional<Object> Scope::find_name(const std::string& name) const {
  const auto parameter = parameters_.find(name);
  return parameter != parameters_.end() ? parameter->second : find_variable(name);
}

Object Scope::invoke(const Term& lambda, const std::vector<Object>& arguments) {
  if (arguments.size() != lambda.parameters.size()) {
    std::vector<std::string_view> names(arguments.size());
    std::ranges::transform(arguments, names.begin(), &Object::text);
    fail(ErrorCode::argument, "this lambda must take {} parameters, as in 'lambda {}: ...', and it takes {}",
         names.size(), joined(names, ", "), lambda.parameters.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) parameters_[lambda.parameters[i]] = arguments[i];
  Object value = evaluate(lambda.body);
  parameters_.clear();
  return value;
}

Object Scope::look_up(const std::string& name) const {
  if (auto variable = find_name(name)) return std::move(*variable);
  if (const auto dtype = find_dtype_as_typed(name)) return {.form = Object::Form::dtype, .dtype = *dtype};
  // No tensor has this dtype, and only quantize_mx takes it.
  if (name == kFp4) return {.form = Object::Form::string, .string = name};
  if (name == "pi") return object_of(constant(std::numbers::pi));
  if (name == "inf") return object_of(constant(std::numeric_limits<double>::infinity()));
  if (name == "nan") return object_of(constant(std::numeric_limits<double>::quiet_NaN()));
  fail(ErrorCode::name, "'{}' is not an argument, and nothing has been assigned to it{}", name,
       name.size() > 2 ? suggestion(name, dtype_spellings()) : "");
}

Object Scope::evaluate(const Term& term, std::string_view text, std::vector<Object>& operands) {
  switch (term.form) {
    case Form::name: return look_up(term.text);
    case Form::number: return object_of(constant(term.number));
    case Form::string: return {.form = Object::Form::string, .string = term.text};
    case Form::none: return {};
    case Form::ellipsis: return {.form = Object::Form::ellipsis};
    case Form::tuple:
    case Form::list:
      return {.form = Object::Form::tuple,
              .items = spread(std::move(operands)),
              .is_list = term.form == Form::list};
    case Form::starred:
      if (!is_tuple(operands[0])) fail(ErrorCode::dtype, "{} is not a tuple", operands[0].quoted());
      return {.form = Object::Form::starred, .items = std::move(operands[0].items)};
    case Form::slice: return {.form = Object::Form::slice, .items = std::move(operands)};
    case Form::lambda:
      return {.form = Object::Form::lambda, .invoke = [this, &term](const std::vector<Object>& arguments) {
                return invoke(term, arguments);
              }};
    case Form::subscript:
      if (!parameters_.empty() && std::ranges::any_of(operands, has_variables)) {
        return element_of(program_, operands[0], operands[1]);
      }
      return subscript(program_, operands[0], operands[1], text);
    case Form::attribute: return attribute(program_, operands[0], term.text);
    case Form::keyword: return std::move(operands[0]);
    case Form::call:
      if (find_name(term.text)) {
        fail(ErrorCode::name, "'{}' names a value here, so it cannot be called", term.text);
      }
      operands = spread(std::move(operands));
      return call_by_name(term, operands, text);
    case Form::operation: break;
  }
  if (term.text == "add" && std::ranges::all_of(operands, is_tuple)) {
    // It keeps a long chain of these from taking quadratic time.
    constexpr std::size_t kMostItems = 256;
    if (operands[0].items.size() + operands[1].items.size() > kMostItems) {
      fail(ErrorCode::limit, "tuples that are joined may have {} items in all", kMostItems);
    }
    for (Object& tuple : operands) tuple.form = Object::Form::starred;
    const bool is_list = operands[0].is_list;
    return {.form = Object::Form::tuple, .items = spread(std::move(operands)), .is_list = is_list};
  }
  return call_function(term.text, operands, text);
}

}  // namespace kiln
