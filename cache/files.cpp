#include "cache/files.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

#include "runtime/core/formatted.hpp"

namespace kiln::cache {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

using File = std::unique_ptr<std::FILE, Closer>;

}  // namespace

std::optional<std::string> read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return std::nullopt;
  std::string contents;
  std::array<char, 1 << 14> block;
  while (std::feof(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return std::nullopt;
  }
  return contents;
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  // Process ids repeat among containers that share a folder, so the name is random.
  std::random_device random;
  const std::string draft = formatted("{}.{:08x}{:08x}.tmp", path.string(), random(), random());
  File file(std::fopen(draft.c_str(), "wbxe"));
  if (file && std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
      std::fclose(file.release()) == 0 && std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  static_cast<void>(std::remove(draft.c_str()));
  throw std::system_error(error, std::generic_category(), path.string());
}

std::vector<std::string> list_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    names.push_back(at->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace kiln::cache
