// Anything that an expression can give, and the checks that turn one into what a function needs.
#pragma once

#include "runtime/lowering/array.hpp"
#include "runtime/syntax/syntax.hpp"

namespace kiln {

struct Object {
  enum class Form : std::uint8_t {
    array,
    none,
    ellipsis,
    string,
    dtype,
    tuple,
    slice,
    starred,
    lambda,
    partly_indexed,  ///< In a lambda: `array`, and the first of its indices as the items.
  };

  Form form = Form::none;
  std::string_view text = {};  ///< As the program wrote it.
  std::string keyword = {};    ///< The parameter that a call passes it to, if it names one.
  Array array = {};
  std::string string = {};
  DType dtype = f32;
  std::vector<Object> items = {};

  /// It is an argument or an output, or a subscript or attribute of one, and so stands for memory.
  bool is_place = false;

  bool is_list = false;  ///< It is a tuple that was written in square brackets.

  /// Of a lambda. It must be called before its statement ends.
  std::function<Object(const std::vector<Object>&)> invoke = {};

  /// Of an array that is a tensor with a few elements changed: that tensor, and how to change them in place.
  std::pair<View, std::function<void()>> update = {};

  bool is_none() const { return form == Form::none; }

  /// `text`, shortened for a message.
  std::string quoted() const;

  const Array& as_array() const;
  bool as_truth() const;
  DType as_dtype() const;

  /// These freeze the arguments that the integers come from.
  Int as_integer(Program& program) const;
  Dims as_integers(Program& program) const;
};

Object object_of(Array array);

/// `base[index]`. It takes the item out of a tuple. `text` is the whole of it.
Object subscript(Program& program, Object& base, const Object& index, std::string_view text);

/// `base.name`
Object attribute(Program& program, const Object& base, std::string_view name);

bool is_builtin(std::string_view name);

/// Every built-in function's name, with those of its parameters.
std::vector<std::pair<std::string_view, std::vector<std::string_view>>> builtin_parameters();

/// Calls the built-in function `name`. `text` is the whole call.
Object call(Program& program, std::string_view name, const std::vector<Object>& arguments,
            std::string_view text);
Object call(Program& program, const Function& function, const std::vector<Object>& arguments);

}  // namespace kiln
