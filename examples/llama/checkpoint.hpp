// The tensors in a folder's safetensors files.
#pragma once

#include <filesystem>
#include <kiln/kiln.hpp>
#include <map>

namespace llama {

class Checkpoint {
 public:
  /// It reads the headers of model.safetensors, or of the shards that model.safetensors.index.json names.
  explicit Checkpoint(const std::filesystem::path& folder);

  bool has(const std::string& name) const { return entries_.contains(name); }

  /// The dtype and the bytes. Throws unless the tensor is there, with this shape.
  std::pair<kiln::DType, std::vector<char>> read(const std::string& name, const kiln::Dims& shape) const;

 private:
  struct Entry {
    std::filesystem::path path;
    std::string dtype;
    kiln::Dims shape;
    std::uint64_t begin, end;  // In the file.
  };

  void add_file(const std::filesystem::path& path);

  std::map<std::string, Entry> entries_;
};

}  // namespace llama
