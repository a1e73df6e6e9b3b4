#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::cache {

/// 32 hex digits. Where one part ends and the next begins counts too.
std::string digest(const std::vector<std::string_view>& parts);

bool is_digest(std::string_view text);

}  // namespace kiln::cache
