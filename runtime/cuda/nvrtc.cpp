#include "runtime/cuda/nvrtc.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "runtime/core/fail.hpp"
#include "runtime/cuda/library.hpp"

namespace kiln::cuda {
namespace {

constexpr int kNewestMajor = 13;

// A setting that has a colon, or names a folder, is a list of folders to search before the usual ones.
std::vector<std::string> places_to_search(const std::string& setting, int driver_major) {
  std::error_code error;
  const bool is_file =
      setting.find(':') == std::string::npos && !std::filesystem::is_directory(setting, error);
  if (is_file && !setting.empty()) return {setting};
  std::vector<std::string> folders = split_at_colons(setting);
  for (std::string& folder : folders) folder += '/';
  folders.insert(folders.end(), {own_folder() + "/", own_folder() + "/../lib/"});
  const std::string home = setting_or_environment({}, "CUDA_HOME");
  if (!home.empty()) folders.insert(folders.end(), {home + "/lib64/", home + "/lib/"});
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64/"});
  std::vector<std::string> places;
  for (int major = std::min(driver_major, kNewestMajor); major >= kOldestMajor; --major) {
    for (const std::string& folder : folders) {
      places.push_back(formatted("{}libnvrtc.so.{}", folder, major));
    }
  }
  return places;
}

// Returns what is wrong with the library, or an empty string.
std::string open_nvrtc(Nvrtc& nvrtc, const std::string& path, int driver_major) {
  Library library(path);
#define KILN_RESOLVE(symbol, parameters) library.resolve(nvrtc.symbol, #symbol);
  KILN_NVRTC_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  if (!library.problem().empty()) return library.problem();
  nvrtc.path = library.path();
  nvrtc.object_format = library.object_format();
  int arch_count = 0;
  if (nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor) != kSuccess || nvrtc.major < kOldestMajor ||
      nvrtc.nvrtcGetNumSupportedArchs(&arch_count) != kSuccess) {
    return formatted("{} is older than NVRTC {}", path, kOldestMajor);
  }
  if (nvrtc.major > driver_major) {
    return formatted("{} is NVRTC {}, whose cubins a CUDA {} driver cannot load", path, nvrtc.version(),
                     driver_major);
  }
  nvrtc.archs.resize(arch_count);
  nvrtc.nvrtcGetSupportedArchs(nvrtc.archs.data());
  // NVRTC opens this by name, and does not always look in its own folder.
  const Library builtins(
      std::filesystem::path(nvrtc.path).replace_filename("libnvrtc-builtins.so." + nvrtc.version()));
  return {};
}

std::string fetch(NvrtcProgram program, Status (*get_size)(NvrtcProgram, std::size_t*),
                  Status (*get)(NvrtcProgram, char*)) {
  std::size_t size = 0;
  if (get_size(program, &size) != kSuccess || size == 0) return {};
  std::string bytes(size, '\0');
  return get(program, bytes.data()) == kSuccess ? bytes : std::string();
}

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

}  // namespace

Nvrtc Nvrtc::load(const std::string& setting, int driver_major) {
  const std::string chosen = setting_or_environment(setting, "KILN_NVRTC");
  if (chosen == "none") {
    fail(ErrorCode::no_compiler, "compiling is turned off (KILN_NVRTC or Settings::nvrtc is \"none\").");
  }
  std::vector<std::string> problems;
  for (const std::string& place : places_to_search(chosen, driver_major)) {
    Nvrtc nvrtc;
    problems.push_back(open_nvrtc(nvrtc, place, driver_major));
    if (problems.back().empty()) return nvrtc;
  }
  fail(ErrorCode::no_compiler,
       "no usable NVRTC. Searched:\n  {}\nInstall it with 'pip install nvidia-cuda-nvrtc{}'. Kiln's Python "
       "package finds it there; for other programs, set KILN_NVRTC to the folder of its libnvrtc.so.",
       joined(problems, "\n  "), driver_major == kOldestMajor ? "-cu12" : "");
}

Compilation Nvrtc::compile(const std::string& name, const std::string& source,
                           std::span<const Header> headers, int arch, bool is_chip_specific,
                           std::span<const char* const> options) const {
  if (std::ranges::find(archs, arch) == archs.end()) {
    fail(ErrorCode::no_compiler, "NVRTC {} ({}) cannot compile for sm_{}; it knows sm_{}", version(), path,
         arch, joined(archs, ", sm_"));
  }
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name.data());
    texts.push_back(header.text.data());
  }
  const std::string arch_option = formatted("--gpu-architecture=sm_{}{}", arch, is_chip_specific ? "a" : "");
  std::vector<const char*> all_options(options.begin(), options.end());
  all_options.push_back(arch_option.c_str());
  // From 12.9 NVRTC's own cache calls cuInit, which breaks a later fork. Earlier versions reject the flag.
  if (std::pair(major, minor) >= std::pair(12, 9)) all_options.push_back("--no-cache");
  // It leaves out declarations that no template uses, which saves 20 ms and changes no cubin.
  if (std::pair(major, minor) >= std::pair(12, 4)) all_options.push_back("--minimal");

  NvrtcProgram program = nullptr;
  Status status = nvrtcCreateProgram(&program, source.c_str(), (name + ".cu").c_str(),
                                     static_cast<int>(headers.size()), texts.data(), names.data());
  if (status != kSuccess) fail(ErrorCode::compile, "NVRTC could not create {}: status {}", name, status);
  const std::unique_ptr<NvrtcProgram, decltype(nvrtcDestroyProgram)> destroyer(&program, nvrtcDestroyProgram);
  status = nvrtcCompileProgram(program, static_cast<int>(all_options.size()), all_options.data());
  Compilation compilation = {fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN),
                             without_terminator(fetch(program, nvrtcGetPTXSize, nvrtcGetPTX)),
                             without_terminator(fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog))};
  if (status != kSuccess || compilation.object.empty()) {
    throw Error(
        ErrorCode::compile,
        formatted("NVRTC {} could not compile {} for sm_{} (status {})", version(), name, arch, status),
        compilation.log);
  }
  return compilation;
}

}  // namespace kiln::cuda
