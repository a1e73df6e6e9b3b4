#include "runtime/cuda/nvrtc_places.hpp"

#include <link.h>

#include <algorithm>
#include <filesystem>

#include "base/environment.hpp"
#include "base/formatted.hpp"
#include "base/spelling.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/cuda/nvrtc.hpp"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<std::string>;

constexpr int kNewestMajor = 13;

// A setting that has a colon, or names a folder, is a list of folders to search before the usual ones.
bool names_file(const std::string& setting) {
  std::error_code error;
  return !setting.empty() && setting.find(':') == std::string::npos && !fs::is_directory(setting, error);
}

// Wheels that bring their own copy give it a name such as libnvrtc-1a2b3c4d.so.12.
std::vector<std::string> loaded_copies() {
  std::vector<std::string> paths;
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string name = fs::path(library->dlpi_name).filename();
    if (name.starts_with("libnvrtc") && !name.starts_with("libnvrtc-builtins")) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

// Nothing if there is no root.
Folders below(const std::string& root, std::initializer_list<const char*> parts) {
  Folders folders;
  for (const char* part : parts) {
    if (!root.empty()) folders.push_back(root + part);
  }
  return folders;
}

Folders wheel_folders(const Folders& libraries) {
  Folders folders;
  for (const std::string& library : libraries) {
    std::error_code error;
    std::vector<fs::path> pythons;
    for (fs::directory_iterator item(library, error), end; item != end; item.increment(error)) {
      if (item->path().filename().native().starts_with("python3")) pythons.push_back(item->path());
    }
    std::ranges::sort(pythons, std::greater());
    for (const fs::path& python : pythons) {
      for (const char* site : {"site-packages", "dist-packages"}) {
        for (const char* wheel : {"cu13", "cuda_nvrtc"}) {
          const fs::path folder = python / site / "nvidia" / wheel / "lib";
          if (fs::is_directory(folder, error)) folders.push_back(folder);
        }
      }
    }
  }
  return folders;
}

// An empty folder stands for the loader's path.
std::vector<std::pair<const char*, Folders>> usual_folders() {
  return {{"beside Kiln", {own_folder(), own_folder() + "/../lib"}},
          {"from pip, in VIRTUAL_ENV", wheel_folders(below(environment::virtual_env(), {"/lib"}))},
          {"from pip, in CONDA_PREFIX", wheel_folders(below(environment::conda_prefix(), {"/lib"}))},
          {"in CONDA_PREFIX", below(environment::conda_prefix(), {"/lib"})},
          {"from pip, in ~/.local", wheel_folders(below(environment::home(), {"/.local/lib"}))},
          {"from pip, in the system's Python", wheel_folders({"/usr/local/lib", "/usr/lib"})},
          {"in CUDA_HOME", below(environment::cuda_home(), {"/lib64", "/lib"})},
          {"on the loader's path", {""}},
          {"in /usr/local/cuda", {"/usr/local/cuda/lib64"}}};
}

}  // namespace

std::vector<NvrtcPlace> nvrtc_places(const std::string& setting) {
  if (names_file(setting)) return {{setting, "named by KILN_NVRTC or Settings::nvrtc"}};
  std::vector<NvrtcPlace> places;
  const auto add = [&](const char* origin, const Folders& folders) {
    for (int major = kNewestMajor; major >= kOldestMajor; --major) {
      for (const std::string& folder : folders) {
        const fs::path path = fs::path(folder) / formatted("libnvrtc.so.{}", major);
        std::error_code error;
        if (folder.empty() || fs::exists(path, error)) places.push_back({path, origin});
      }
    }
  };
  add("in a folder of KILN_NVRTC or Settings::nvrtc", split_at_colons(setting));
  for (const std::string& path : loaded_copies()) places.push_back({path, "already loaded in this process"});
  for (const auto& [origin, folders] : usual_folders()) add(origin, folders);
  return places;
}

std::string describe_search(const std::string& setting) {
  if (names_file(setting)) return "only at " + setting;
  std::vector<std::string> parts;
  for (const std::string& folder : split_at_colons(setting)) parts.push_back("in " + folder);
  parts.emplace_back("among the loaded libraries");
  for (const auto& [origin, folders] : usual_folders()) parts.emplace_back(origin);
  return joined(parts, "; ");
}

}  // namespace kiln::cuda
