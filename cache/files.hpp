#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cache {

/// Nothing if the file cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Other processes see the old contents or the new, never a part. Throws std::system_error.
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// Sorted; empty if the folder cannot be read.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

}  // namespace kiln::cache
