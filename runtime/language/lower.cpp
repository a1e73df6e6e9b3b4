// Walks a program's statements in order and keeps track of what each name stands for.
#include <limits>
#include <map>

#include "runtime/core/dtype.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/language/declare.hpp"
#include "runtime/language/object.hpp"

namespace kiln {
namespace {

using Form = Term::Form;

// As " ('x' is f16[2,3], 'y' is f32[4])".
std::string describe(const std::vector<Object>& operands) {
  std::string text;
  for (const Object& operand : operands) {
    if (operand.form != Object::Form::array || operand.array.node->form == Node::Form::constant) continue;
    const Array& array = operand.array;
    text += fmt::format("{}{} is {}", text.empty() ? " (" : ", ", operand.quoted(),
                        array.is_scalar ? fmt::format("a scalar {}", name_of(array.dtype))
                                        : to_string(array.dtype, array.shape));
  }
  return text.empty() ? text : text + ")";
}

class Lowering {
 public:
  explicit Lowering(const Signature& signature)
      : text_(signature.program), program_(declare_parameters(signature)) {
    for (int i = 0; i < std::ssize(signature.parameters); ++i) {
      const auto& [name, type] = signature.parameters[i];
      const auto* scalar = std::get_if<Scalar>(&type);
      arguments_[name] = scalar != nullptr ? launch_scalar(*scalar, i) : whole_buffer(i);
    }
  }

  Program run() {
    for (const Statement& statement : parse(text_)) assign(statement);
    schedule(program_);
    return std::move(program_);
  }

 private:
  Array whole_buffer(int index) const {
    return array_of({index, program_.buffers[index].dtype, program_.buffers[index].layout});
  }

  // Gives any error that `work` throws its place in the program.
  template <class Work>
  auto located(Span span, const std::vector<Object>& operands, Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      fail_at(error.code(), text_, span, error.what() + describe(operands));
    }
  }

  const Array* find_variable(const std::string& name) const {
    for (const auto* scope : {&arguments_, &outputs_, &temporaries_}) {
      if (const auto found = scope->find(name); found != scope->end()) return &found->second;
    }
    return nullptr;
  }

  Object look_up(const std::string& name) const {
    if (const Array* variable = find_variable(name)) return object_of(*variable);
    if (const auto dtype = find_dtype(name)) return {.form = Object::Form::dtype, .dtype = *dtype};
    if (name == "inf") return object_of(constant(std::numeric_limits<double>::infinity()));
    if (name == "nan") return object_of(constant(std::numeric_limits<double>::quiet_NaN()));
    fail(ErrorCode::name, "'{}' is not an argument, and nothing has been assigned to it", name);
  }

  Object evaluate(const Term& term, std::string_view text, const std::vector<Object>& operands) {
    switch (term.form) {
      case Form::name: return look_up(term.text);
      case Form::number: return object_of(constant(term.number));
      case Form::string: return {.form = Object::Form::string, .string = term.text};
      case Form::none: return {};
      case Form::ellipsis: return {.form = Object::Form::ellipsis};
      case Form::tuple: return {.form = Object::Form::tuple, .items = operands};
      case Form::slice: return {.form = Object::Form::slice, .items = operands};
      case Form::subscript: return subscript(program_, operands[0], operands[1]);
      case Form::attribute: return attribute(program_, operands[0], term.text);
      case Form::keyword: return operands[0];
      case Form::call:
        if (find_variable(term.text) != nullptr) {
          fail(ErrorCode::name, "'{}' names a value here, so it cannot be called", term.text);
        }
        break;
      case Form::operation: break;
    }
    return object_of(call(program_, term.text, operands, text));
  }

  Object evaluate(const Expression& expression) {
    std::vector<Object> stack;
    for (const Term& term : expression) {
      const std::vector<Object> operands(stack.end() - term.arity, stack.end());
      stack.erase(stack.end() - term.arity, stack.end());
      const std::string_view text = text_.substr(term.span.begin, term.span.end - term.span.begin);
      stack.push_back(located(term.span, operands, [&] { return evaluate(term, text, operands); }));
      if (term.form == Form::keyword) {
        stack.back().keyword = term.text;
      } else {
        stack.back().text = text;
      }
    }
    return stack.back();
  }

  void assign(const Statement& statement) {
    const std::string& name = statement.target.front().text;
    const Object value = evaluate(statement.value);
    Array array = located(statement.value.back().span, {}, [&] { return value.as_array(); });
    const bool is_whole = statement.target.size() == 1;
    if (is_whole && !arguments_.contains(name) && name.starts_with('_')) {
      temporaries_[name] = std::move(array);
    } else if (is_whole && !arguments_.contains(name) && !statement.is_update) {
      create_output(name, array);
    } else {
      if (temporaries_.contains(name)) give_own_buffer(temporaries_[name]);
      const Object target = evaluate(statement.target);
      located(statement.target.back().span, {target, value}, [&] { write_in_place(target, array); });
    }
  }

  void create_output(const std::string& name, const Array& value) {
    const View output = add_temporary(program_, as_tensor(value).dtype, value.shape);
    store(program_, output, value);
    program_.buffers[output.buffer].role = Buffer::Role::output;
    program_.buffers[output.buffer].name = name;
    if (const auto earlier = outputs_.find(name); earlier != outputs_.end()) {
      const int replaced = earlier->second.node->view.buffer;
      program_.buffers[replaced].role = Buffer::Role::temporary;
      *std::ranges::find(program_.outputs, replaced) = output.buffer;
    } else {
      program_.outputs.push_back(output.buffer);
    }
    outputs_[name] = array_of(output);
  }

  // A temporary is a value, so writing to part of it must not reach what it was made from.
  void give_own_buffer(Array& temporary) {
    temporary = as_tensor(temporary);
    temporary.node = convert_node(temporary.node, compute_dtype(temporary.dtype));
    temporary = copy_to_temporary(program_, temporary);
  }

  void write_in_place(const Object& target, const Array& value) {
    const Node& node = *target.as_array().node;
    if (node.form != Node::Form::load) fail(ErrorCode::argument, "only a tensor can be assigned to");
    // Temporaries are computed where they are used, so those that read the target are computed now.
    const auto is_overwritten = [&](const View& view) { return program_.may_overlap(view, node.view); };
    const bool is_private = program_.buffers[node.view.buffer].role == Buffer::Role::temporary;
    for (auto& [name, temporary] : temporaries_) {
      if (!is_private && std::ranges::any_of(views_of(temporary.node), is_overwritten)) {
        temporary = copy_to_temporary(program_, temporary);
      }
    }
    store(program_, node.view, value);
    program_.assigned.insert(node.view.buffer);
  }

  std::string_view text_;
  Program program_;
  std::map<std::string, Array> arguments_;
  std::map<std::string, Array> outputs_;
  std::map<std::string, Array> temporaries_;
};

}  // namespace

Program lower(const Signature& signature) { return Lowering(signature).run(); }

}  // namespace kiln
