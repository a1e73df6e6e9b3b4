// A user's files travel behind the generated unit, so that one string is all that a kernel is compiled from.
// Each definition has copies in a folder of its own, which are included in angle brackets, and Kiln's
// templates in quotes.
#pragma once

#include <span>

#include "kiln/user_code.hpp"

namespace kiln {

/// The lines that include its source, and then undo the macros that its files have defined.
std::string inclusion_of(const detail::UserCodeState& code);

std::string with_user_files(std::string unit, std::span<const detail::UserCodeState* const> user_code);

/// The two parts of what `with_user_files` gave.
std::string_view unit_in(std::string_view source);
std::vector<SourceFile> user_files_in(std::string_view source);

/// `unit` with the files in place of the lines that include them.
std::string with_files_written_out(std::string_view unit, std::span<const SourceFile> files);

}  // namespace kiln
