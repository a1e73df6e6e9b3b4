// The short forms that workload files and the command line share: "f16[M,4096]", "1e-5", "1..64:8".
#pragma once

#include <map>

#include "kiln/signature.hpp"

namespace kiln {

/// The value of a `for` variable.
using Binding = std::variant<std::int64_t, DType>;
using Bindings = std::map<std::string, Binding, std::less<>>;

/// Whether a variable could have this name without being read as something else.
bool is_free_name(std::string_view name);

/// Integers and variables, with + - * // % and parentheses.
std::int64_t read_integer(std::string_view text, const Bindings& bindings);

DType read_dtype(std::string_view text, const Bindings& bindings);

/// A tensor such as "T[M,N-1]", or a scalar such as "0.5", "1+2j", "true" or "M+1".
std::variant<TensorSpec, Scalar> read_argument(std::string_view text, const Bindings& bindings);

/// An integer, a dtype, or a range "first..last" with an optional ":step".
std::vector<Binding> read_values(std::string_view text);

/// What read_argument reads back exactly.
std::string write_scalar(const Scalar& scalar);

/// The most signatures that one operation of a workload can stand for.
constexpr std::int64_t kMostExpansions = 1 << 20;

}  // namespace kiln
