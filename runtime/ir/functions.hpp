// The pointwise functions of the language.
#pragma once

#include <span>

#include "runtime/core/dtype.hpp"
#include "runtime/ir/host_number.hpp"

namespace kiln {
namespace detail {
struct UserCodeState;
}

/// How a function's operands and result get their dtypes.
enum class Typing : std::uint8_t {
  promoted,   ///< All have the promoted dtype.
  uniform,    ///< The same, and an integer scalar is converted to it, since the code may depend on the width.
  ordering,   ///< The same, but an integer scalar beyond that dtype's range stands for the nearest end.
  stored,     ///< The same, but halves stay halves on the device.
  real_part,  ///< The result is real where the operand is complex.
  predicate,  ///< The result is bool.
  logic,      ///< Operands of any dtype count as bool.
  selection,  ///< The first operand counts as bool, and the others are promoted.
};

/// A pointwise function of the language.
struct Function {
  std::string_view name;
  int arity;

  /// Device code over the operands {x}, {y} and {z}, or all of the {operands}. The result has the type {T}.
  std::string_view code;

  /// The kinds that it takes. A function of real numbers takes integers too, as f32.
  Kind lowest;
  Kind highest;

  /// The template that `code` needs, unless that is prelude/math.cuh.
  std::string_view header = {};

  Typing typing = Typing::promoted;

  /// The same function of integer scalars, which may then give an extent, or a real that has not wrapped.
  HostFunction on_host = nullptr;

  /// Null for Kiln's own.
  const detail::UserCodeState* user_code = nullptr;

  bool is_builtin(std::string_view wanted) const { return user_code == nullptr && name == wanted; }
};

/// From i64 to the nearest value of a narrower integer type. The language has no name for it.
inline constexpr Function kSaturate = {"saturate", 1, "saturate<{T}>({x})", Kind::integer, Kind::integer};

std::span<const Function> all_functions();
const Function* find_function(std::string_view name);

}  // namespace kiln
