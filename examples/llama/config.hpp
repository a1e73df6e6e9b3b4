// What a checkpoint's config.json says of a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace llama {

using Int = std::int64_t;

struct Config {
  /// Throws if the file is inconsistent, or describes a model that this program would run wrongly.
  static Config read(const std::filesystem::path& path);

  Int layers, width, hidden, vocabulary;
  Int heads, groups, head_size;  ///< A group of query heads shares its keys and values.
  Int most_positions;
  double epsilon;
  bool has_tied_embeddings;
  std::vector<Int> end_tokens;

  /// Of the rotary embedding, in radians a position.
  std::vector<float> frequencies;
};

}  // namespace llama
