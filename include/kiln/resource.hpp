#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kiln {

/// A workload or a bundle, in a file or in memory. The call that is given one reads it before it returns.
class Resource {
 public:
  template <class Path>
    requires std::is_constructible_v<std::string, const Path&>
  Resource(const Path& path) : path_(path) {}

  static Resource in_memory(std::string_view bytes) {
    Resource resource("");
    resource.bytes_ = bytes;
    resource.is_in_memory_ = true;
    return resource;
  }

  bool is_in_memory() const { return is_in_memory_; }
  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string path_;
  std::string_view bytes_;
  bool is_in_memory_ = false;
};

}  // namespace kiln
