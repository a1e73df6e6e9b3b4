#pragma once

#include "runtime/core/dtype.hpp"
#include "runtime/language/array.hpp"

namespace kiln {

/// A pointwise function of the language.
struct Function {
  std::string_view name;
  int arity;

  /// Device code over the operands {x}, {y} and {z}. The result has the type {T}.
  std::string_view code;

  /// The kinds that it takes. A function of real numbers takes integers too, as f32.
  Kind lowest;
  Kind highest;

  /// The same function on the host, so that integer arithmetic can give an extent.
  Int (*on_integers)(Int, Int) = nullptr;

  /// The file of templates/prelude that `code` needs, unless it is math.cuh.
  std::string_view header = {};
};

const Function* find_function(std::string_view name);

/// Promotes and broadcasts the operands, and fuses with them for as long as one kernel can hold it all.
Array apply(Program& program, const Function& function, std::vector<Array> operands);

}  // namespace kiln
