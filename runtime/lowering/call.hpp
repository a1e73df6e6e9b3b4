// A call of a built-in function, and the tables of those. Each family of functions has its own.
#pragma once

#include "base/fail.hpp"
#include "runtime/lowering/binding.hpp"
#include "runtime/lowering/segments.hpp"

namespace kiln {

struct Call {
  Program& program;
  std::string_view text;
  std::vector<Object> arguments;  ///< By parameter; None where one is left out.

  bool has(int i) const { return !arguments[i].is_none(); }
  const Array& array(int i) const { return arguments[i].as_array(); }
  Array array_or(int i, const Scalar& usual) const { return has(i) ? array(i) : constant(usual); }
  Dims integers(int i) const { return arguments[i].as_integers(program); }
  Int integer(int i) const { return arguments[i].as_integer(program); }
  bool truth(int i, bool usual = false) const { return has(i) ? arguments[i].as_truth() : usual; }
  Bounds bounds(int i) const { return {array(i), arguments[i].keyword == kOffsets, text}; }

  bool says_none(int i) const { return !has(i) && !arguments[i].text.empty(); }

  int axis(int i, int rank, Int usual) const {
    if (says_none(i)) fail(ErrorCode::argument, "the axis must be an integer, and cannot be None");
    return checked_axis(has(i) ? integer(i) : usual, rank);
  }

  /// The first argument and the axis `i`. For None, as in NumPy, all its elements in row-major order.
  std::pair<Array, int> along_axis(int i, std::optional<Int> usual = {}) const {
    Array x = as_tensor(array(0));
    if (says_none(i) || (!has(i) && !usual)) return {flattened(program, x), 0};
    if (x.shape.empty() && !usual) x = flattened(program, x);
    return {x, axis(i, x.rank(), usual.value_or(0))};
  }
};

struct Builtin {
  std::string_view name;
  std::vector<std::string_view> parameters;
  std::size_t required;
  Array (*lower)(const Call&);
  Object (*lower_object)(const Call&) = nullptr;  ///< In place of `lower`, for what is more than an array.
};

using Builtins = std::vector<Builtin>;

Builtins bit_builtins();
Builtins shape_builtins();
Builtins scan_builtins();
Builtins order_builtins();
Builtins scatter_builtins();
Builtins random_builtins();

}  // namespace kiln
