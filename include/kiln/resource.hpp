#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kiln {

namespace detail {
struct ResourceState;
}

/// A workload or a bundle, in a file or in memory. The call that is given one reads it before it returns.
class Resource {
 public:
  template <class Path>
    requires std::is_constructible_v<std::string, const Path&>
  Resource(const Path& path) : path_(path) {}

  static Resource in_memory(std::string_view bytes) {
    Resource resource("");
    resource.bytes_ = bytes;
    return resource;
  }

 private:
  friend struct detail::ResourceState;
  std::string path_;
  std::optional<std::string_view> bytes_;
};

}  // namespace kiln
