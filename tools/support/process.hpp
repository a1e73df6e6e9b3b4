#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln {

/// Runs a command without a shell, and returns its exit status, or -1 if a signal ended it. Its output goes
/// to `output`, and so do its errors unless `errors` is given. Throws std::system_error if it cannot start.
int run_process(std::vector<std::string> words, const std::filesystem::path& output,
                const std::filesystem::path& errors = {});

}  // namespace kiln
