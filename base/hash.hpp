#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr std::size_t kDigestSize = 32;

/// XXH3-128, in hex digits.
std::string checksum(std::string_view bytes);

/// The same of several parts. Where one ends and the next begins counts too.
std::string digest(const std::vector<std::string_view>& parts);

bool is_digest(std::string_view text);

}  // namespace kiln
