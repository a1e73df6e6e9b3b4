#include "tools/emulator/object.hpp"

#include <dlfcn.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <sstream>

#include "base/environment.hpp"
#include "base/formatted.hpp"
#include "base/hash.hpp"
#include "cache/files.hpp"
#include "tools/support/process.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::emulator {
namespace {

constexpr std::string_view kMagic = "KILNEMU1";

// Every kernel has a kiln::Config of its own, so none may see another's symbols. GCC 12 takes some of its
// own loops' addresses for null pointers, and drops the stores after them.
constexpr std::string_view kFlags =
    " -std=c++17 -O1 -w -pipe -shared -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing "
    "-ffp-contract=off -fno-delete-null-pointer-checks -nostdinc -Wl,-Bsymbolic";

constexpr std::string_view kEpilogue = R"(
#include "prelude/entry.cuh"
using namespace kiln;
extern "C" __global__ void kiln_entry(void* const* parameters) {{ kiln::emulator::call(::{0}, parameters); }}
extern "C" __global__ const int* kiln_parameter_sizes() {{ return kiln::emulator::sizes_of(::{0}); }}
)";

std::string compiler_command() {
  const std::string chosen = environment::emulator_compiler();
  return (chosen.empty() ? "c++" : chosen) + std::string(kFlags);
}

}  // namespace

std::string build_object(const std::string& kernel, const std::string& source,
                         std::span<const cuda::Header> headers, std::string& log) {
  const TemporaryFolder folder;
  const std::filesystem::path include = folder / "include";
  const auto write = [](const std::filesystem::path& path, std::string_view text) {
    std::filesystem::create_directories(path.parent_path());
    cache::replace_file(path, text);
  };
  for (const cuda::Header& file : headers) write(include / file.name, file.text);
  // No file of a user's can lie there.
  for (const cuda::Header& file : embedded_device_files()) {
    write(include / "prelude" / std::filesystem::path(file.name).filename(), file.text);
  }
  const bool has_user_code = std::ranges::count(headers, "prelude/user.cuh", &cuda::Header::name) > 0;
  write(folder / "kernel.cpp",
        formatted("{}{}{}", has_user_code ? "#include \"prelude/cuda_names.cuh\"\n" : "", source,
                  formatted(kEpilogue, kernel)));

  std::istringstream command(compiler_command());
  std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
  words.insert(words.end(), {"-I", include, "-include", include / "prelude/builtins.cuh",
                             folder / "kernel.cpp", "-o", folder / "kernel.so"});
  const bool has_succeeded = run_process(std::move(words), folder / "log") == 0;
  log = read_file(folder / "log").value_or("");
  const auto library = read_file(folder / "kernel.so");
  if (!has_succeeded || !library) return {};
  const std::size_t size = library->size();
  return std::string(kMagic) + std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + *library;
}

void* load_object(const void* object) {
  const auto* bytes = static_cast<const char*>(object);
  if (std::strncmp(bytes, kMagic.data(), kMagic.size()) != 0) return nullptr;
  std::size_t size = 0;
  std::memcpy(&size, bytes + kMagic.size(), sizeof(size));
  const TemporaryFolder folder;
  cache::replace_file(folder / "kernel.so", {bytes + kMagic.size() + sizeof(size), size});
  return dlopen((folder / "kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
}

const std::string& object_format() {
  static const std::string& format = *new std::string([] {
    utsname host = {};
    uname(&host);
    const std::string command = compiler_command();
    std::vector<std::string_view> parts = {kMagic, kEpilogue, command, host.machine};
    for (const cuda::Header& file : embedded_device_files()) parts.push_back(file.text);
    return "emulated-" + digest(parts).substr(0, 12);
  }());
  return format;
}

}  // namespace kiln::emulator
