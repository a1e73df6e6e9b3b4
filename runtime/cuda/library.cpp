#include "runtime/cuda/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace kiln::cuda {

Library::Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) problem_ = dlerror();
}

void* Library::find(const char* symbol) const {
  return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
}

void* Library::require(const char* symbol) {
  void* address = find(symbol);
  if (address == nullptr && problem_.empty()) problem_ = path() + " has no " + symbol;
  return address;
}

std::string Library::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

std::string Library::object_format() const {
  const auto format = reinterpret_cast<const char* (*)()>(dlsym(handle_, "kilnObjectFormat"));
  return format != nullptr ? format() : "cubin";
}

std::string own_folder() {
  Dl_info info;
  void* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(own_folder), &info, &map, RTLD_DL_LINKMAP) == 0) return {};
  // The main program's entry has no name.
  const std::string name = static_cast<const link_map*>(map)->l_name;
  std::error_code error;
  return std::filesystem::canonical(name.empty() ? "/proc/self/exe" : name, error).parent_path();
}

}  // namespace kiln::cuda
