// Limits in bytes, as people type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

/// Such as "500M", "1.5 GiB" or "none".
std::int64_t read_byte_limit(std::string_view text);

/// `setting` if that is above 0, and else what the environment variable says. `what` names it for errors.
std::optional<std::int64_t> byte_limit(std::int64_t setting, const char* variable, std::string_view what);

}  // namespace kiln
