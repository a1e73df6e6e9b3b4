#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace llama {

using Json = nlohmann::ordered_json;

inline void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

/// Calls `read` with the open file, and puts the path before any error.
template <class Read>
auto with_file(const std::filesystem::path& path, Read read) {
  try {
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), "it cannot be opened");
    return read(file);
  } catch (const std::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

}  // namespace llama
