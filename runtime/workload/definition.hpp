// A user's function or kernel, as a workload spells it.
#pragma once

#include <filesystem>

#include "kiln/user_code.hpp"
#include "runtime/workload/fields.hpp"

namespace kiln {

/// Paths start from `folder`. Without one, each file must come with its text.
UserCode read_definition(const Json& definition, const std::filesystem::path& folder = {});

/// It starts with "define", ends with "id", and holds the files' text.
Json definition_of(const UserCode& code);

}  // namespace kiln
