#include "runtime/compile/cache_places.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

fs::path home_of_account() {
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 4096> strings;
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

// Whether no other user has made `base / below` or a folder on the way to it, or is invited to. Containers
// often set HOME to /tmp, and sudo may keep another user's.
bool is_own(fs::path base, const fs::path& below) {
  if (!base.is_absolute()) return false;
  const auto is_foreign = [](const fs::path& folder) {
    constexpr mode_t kSharedTemporary = S_IWOTH | S_ISVTX;
    struct stat facts = {};
    return stat(folder.c_str(), &facts) == 0 && ((facts.st_uid != geteuid() && facts.st_uid != 0) ||
                                                 (facts.st_mode & kSharedTemporary) == kSharedTemporary);
  };
  return !is_foreign(base) && std::none_of(below.begin(), below.end(),
                                           [&](const fs::path& name) { return is_foreign(base /= name); });
}

std::optional<fs::path> folder_in_home(const fs::path& home) {
  std::error_code error;
  if (!fs::is_directory(home, error) || !is_own(home, ".cache/kiln")) return std::nullopt;
  return home / ".cache/kiln";
}

std::optional<fs::path> default_folder() {
  const fs::path caches = environment::xdg_cache_home();
  if (is_own(caches, "kiln")) return caches / "kiln";
  const auto folder = folder_in_home(environment::home());
  return folder ? folder : folder_in_home(home_of_account());
}

// The cache stays where it is when the process changes its folder.
fs::path anchored(const fs::path& folder) {
  std::error_code error;
  const fs::path absolute = fs::absolute(folder, error);
  return error ? folder : absolute;
}

}  // namespace

cache::Places cache_places(const Settings& settings) {
  const std::string folder = environment::cache_dir(settings.cache_dir);
  cache::Places places = {folder.empty() ? default_folder() : anchored(folder),
                          {},
                          environment::cache_limit(settings.cache_limit).value_or(cache::Places().limit)};
  for (const std::string& layer : environment::cache_layers(settings.cache_layers)) {
    if (layer.empty()) fail(ErrorCode::argument, "a layer of the cache has an empty path");
    places.layers.push_back(anchored(layer));
  }
  return places;
}

}  // namespace kiln
