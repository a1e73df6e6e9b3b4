// A user's files travel behind the generated unit, so that one string is all that a kernel is compiled from.
// The unit includes them in angle brackets, and Kiln's templates in quotes.
#pragma once

#include <span>

#include "kiln/user_code.hpp"

namespace kiln {

/// Throws if two texts have one name.
std::string with_user_files(std::string unit, std::span<const detail::UserCodeState* const> user_code);

struct SplitSource {
  std::string_view unit;
  std::vector<SourceFile> files = {};
};

SplitSource split_source(std::string_view source);

}  // namespace kiln
