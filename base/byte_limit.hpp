// Limits in bytes, as people type them.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace kiln {

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

/// Such as "500M", "1.5 GiB" or "none".
std::int64_t read_byte_limit(std::string_view text);

}  // namespace kiln
