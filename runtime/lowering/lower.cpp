// Walks a program's statements in order and keeps track of what each name stands for.
#include <map>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/lowering/declare.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/lowering/scope.hpp"
#include "runtime/lowering/temporaries.hpp"
#include "runtime/lowering/user_launch.hpp"

namespace kiln {
namespace {

// As " ('x' is f16[2,3], 'y' is f32[4])".
std::string describe(const std::vector<Object>& operands) {
  constexpr std::size_t kLongest = 400;
  std::string text;
  for (const Object& operand : operands) {
    if (operand.form != Object::Form::array || operand.array.node->form == Node::Form::constant) continue;
    if (text.size() > kLongest) return text + ", ...)";
    const Array& array = operand.array;
    text += formatted("{}{} is {}", text.empty() ? " (" : ", ", operand.quoted(),
                      array.is_scalar ? formatted("a scalar {}", name_of(array.dtype))
                                      : to_string(array.dtype, array.shape));
  }
  return text.empty() ? text : text + ")";
}

Object place_of(Array array) {
  Object place = object_of(std::move(array));
  place.is_place = true;
  return place;
}

class Lowering final : Scope {
 public:
  Lowering(Program& program, const Signature& signature)
      : Scope(program, signature.program), defined_(signature.user_code) {
    for (int i = 0; i < std::ssize(signature.parameters); ++i) {
      const auto& [name, type] = signature.parameters[i];
      const auto* scalar = std::get_if<Scalar>(&type);
      arguments_[name] = scalar != nullptr ? launch_scalar(*scalar, i) : whole_buffer(i);
    }
  }

  void run(const Statement& statement) {
    if (statement.targets.empty()) return launch(statement.value);
    const Object value = evaluate(statement.value);
    if (!statement.unpacks) {
      assign(statement, statement.targets[0], value);
    } else {
      unpack(statement, value);
    }
  }

 private:
  Array whole_buffer(int index) const {
    return array_of({index, program().buffers[index].dtype, program().buffers[index].layout});
  }

  std::optional<Object> find_variable(const std::string& name) const override {
    if (const auto found = arguments_.find(name); found != arguments_.end()) return place_of(found->second);
    if (const auto found = outputs_.find(name); found != outputs_.end()) {
      return place_of(whole_buffer(program().outputs[found->second]));
    }
    const Array* temporary = temporaries_.find(name);
    return temporary != nullptr ? std::optional(object_of(*temporary)) : std::nullopt;
  }

  Object call_function(std::string_view name, const std::vector<Object>& arguments,
                       std::string_view text) override {
    return call(program(), name, arguments, text);
  }

  const UserCodeState* find_own(std::string_view name) const {
    const UserCode* code = find_user_code(program().user_code, name);
    return code != nullptr ? &UserCodeState::of(*code) : nullptr;
  }

  Object call_by_name(const Term& term, const std::vector<Object>& arguments,
                      std::string_view text) override {
    const UserCodeState* code = find_own(term.text);
    if (code == nullptr) {
      const std::string_view name = term.text;
      const bool insists_on_builtin = name.starts_with('_') && is_builtin(name.substr(1));
      return call_function(name.substr(insists_on_builtin ? 1 : 0), arguments, text);
    }
    if (code->function) return call(program(), *code->function, arguments);
    if (&term != launching_) {
      fail(ErrorCode::syntax, "{} is a kernel, which gives no value; launch it in a statement of its own",
           term.text);
    }
    std::set<std::string> copied;
    launch_user_kernel(program(), *code, arguments,
                       [&](const Object& given) { return target_of_kernel(given, copied); });
    return {};
  }

  std::vector<std::string_view> kernel_names() const {
    std::vector<std::string_view> names;
    for (const UserCode& code : defined_) {
      if (!UserCodeState::of(code).function) names.emplace_back(UserCodeState::of(code).name);
    }
    return names;
  }

  void launch(const Expression& call) {
    launching_ = &call.back();
    if (const UserCodeState* code = find_own(launching_->text); code == nullptr || code->function) {
      fail_at(ErrorCode::syntax, text(), launching_->span,
              formatted("expected a name to assign to, since no kernel '{}' is defined{}", launching_->text,
                        suggestion(launching_->text, kernel_names())));
    }
    evaluate(call);
  }

  // `copied` has the temporaries that were given a buffer of their own for this launch.
  View target_of_kernel(const Object& given, std::set<std::string>& copied) {
    if (const std::string name(given.text); temporaries_.find(name) != nullptr) {
      if (copied.insert(name).second) {
        temporaries_.set(program(), name, copy_to_temporary(program(), cast(given.array, given.array.dtype)));
      }
      return temporaries_.find(name)->node->view;
    }
    const Node& node = *given.array.node;
    if (!given.is_place || node.form != Node::Form::load || node.view.lookup) {
      fail(ErrorCode::argument,
           "the kernel writes to it, so {} must be an argument or an output, a slice of one, or a whole "
           "temporary",
           given.quoted());
    }
    temporaries_.protect_from(program(), node.view);
    program().assigned.insert(program().base_of(node.view.buffer));
    return broadcast_to(node.view, given.array.shape);
  }

  [[noreturn]] void report(const Error& error, Span span,
                           const std::vector<Object>& operands) const override {
    fail_at(error.code(), text(), span, error.what() + describe(operands));
  }

  // Gives any error that `work` throws its place in the program.
  template <class Work>
  auto located(Span span, const std::vector<Object>& operands, Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      report(error, span, operands);
    }
  }

  // The items wait as temporaries, so that `a, b = b, a` reads both before it writes either.
  void unpack(const Statement& statement, const Object& tuple) {
    const std::size_t count = statement.targets.size();
    located(statement.value.back().span, {}, [&] {
      if (tuple.form != Object::Form::tuple || tuple.items.size() != count) {
        fail(ErrorCode::argument, "{} targets need a tuple of {} values", count, count);
      }
      for (std::size_t i = 0; i < count; ++i) {
        temporaries_.set(program(), std::to_string(i), tuple.items[i].as_array());
      }
    });
    for (std::size_t i = 0; i < count; ++i) {
      Object item = object_of(*temporaries_.find(std::to_string(i)));
      item.text = tuple.items[i].text.empty() ? tuple.text : tuple.items[i].text;
      temporaries_.erase(std::to_string(i));
      assign(statement, statement.targets[i], item);
    }
  }

  void assign(const Statement& statement, const Expression& place, const Object& value) {
    const std::string& name = place.front().text;
    Array array = located(statement.value.back().span, {}, [&] { return value.as_array(); });
    const bool is_whole = place.size() == 1;
    if (is_whole && !arguments_.contains(name) && name.starts_with('_')) {
      temporaries_.set(program(), name, std::move(array));
    } else if (is_whole && !arguments_.contains(name) && !statement.is_update) {
      create_output(name, array);
    } else {
      if (temporaries_.find(name) != nullptr) give_own_buffer(name);
      const Object target = evaluate(place);
      located(place.back().span, {target, value},
              [&] { write_in_place(find_variable(name)->array, target, value); });
    }
  }

  void create_output(const std::string& name, const Array& value) {
    std::vector<int>& outputs = program().outputs;
    const View output = add_temporary(program(), as_tensor(value).dtype, value.shape);
    store(program(), output, value);
    program().buffers[output.buffer].role = Buffer::Role::output;
    program().buffers[output.buffer].name = name;
    if (const auto [earlier, is_new] = outputs_.try_emplace(name, outputs.size()); is_new) {
      outputs.push_back(output.buffer);
    } else {
      program().buffers[outputs[earlier->second]].role = Buffer::Role::temporary;
      outputs[earlier->second] = output.buffer;
    }
  }

  // A temporary is a value, so writing to part of it must not reach what it was made from.
  void give_own_buffer(const std::string& name) {
    Array value = as_tensor(*temporaries_.find(name));
    value.node = convert_node(value.node, compute_dtype(value.dtype));
    temporaries_.set(program(), name, copy_to_temporary(program(), value));
  }

  void write_in_place(const Array& whole, const Object& target, const Object& value) {
    const Node& node = *target.as_array().node;
    if (node.form != Node::Form::load) fail(ErrorCode::argument, "only a tensor can be assigned to");
    const int base = program().base_of(node.view.buffer);
    // In NumPy, whatever follows it would name part of a copy.
    if (node.view.lookup &&
        (node.view.lookup->text != target.text || base != views_of(whole.node).front().buffer)) {
      fail(ErrorCode::argument, "a target's index tensors must be in its last subscript");
    }
    temporaries_.protect_from(program(), node.view);
    if (const auto& [tensor, update] = value.update;
        update && tensor == broadcast_to(node.view, target.array.shape)) {
      check_writable(node.view);
      update();
    } else {
      store(program(), node.view, value.array);
    }
    program().assigned.insert(base);
  }

  std::span<const UserCode> defined_;
  std::map<std::string, Array> arguments_;
  std::map<std::string, std::size_t> outputs_;  ///< Positions in the program's outputs.
  Temporaries temporaries_;
  const Term* launching_ = nullptr;  ///< The call that is the whole of its statement.
};

Program lower_statements(const Signature& signature, bool is_for_any_size) {
  Program program = declare_parameters(signature);
  program.is_for_any_size = is_for_any_size;
  program.user_code = user_code_named_in(signature.program, signature.user_code);
  Lowering lowering(program, signature);
  for (const Statement& statement : parse(signature.program)) lowering.run(statement);
  check_constants(program);
  return program;
}

}  // namespace

Program lower(const Signature& signature) { return lower_statements(signature, false); }
Program lower_for_any_size(const Signature& signature) { return lower_statements(signature, true); }

}  // namespace kiln
