// From a call's arguments to its signature.
#pragma once

#include <string_view>

#include "kiln/signature.hpp"

namespace kiln {

Signature signature_of(std::string_view program, const Arguments& arguments, const Options& options);

/// What an operation is prepared for: a value, or the description of a tensor that overlaps no other.
using Example = std::variant<Value, TensorSpec>;

Signature signature_of(std::string_view program, const std::vector<std::pair<std::string, Example>>& examples,
                       const Options& options);

}  // namespace kiln
