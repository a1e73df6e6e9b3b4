#include "tools/emulator/object.hpp"

#include <dlfcn.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <regex>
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
extern "C" __global__ const char* kiln_name() {{ return "{0}"; }}
)";

std::string compiler_command() {
  const std::string chosen = environment::emulator_compiler();
  return (chosen.empty() ? "c++" : chosen) + std::string(kFlags);
}

// Spaces take the place of comments, so that lines and columns stay.
std::string without_comments(std::string text) {
  for (std::size_t at = 0; (at = text.find_first_of("\"/", at)) != std::string::npos; ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at) {
        at += text[at] == '\\' ? 1 : 0;
      }
    } else if (const char next = text[at + 1]; next == '/' || next == '*') {
      const std::size_t end =
          std::min(text.find(next == '/' ? "\n" : "*/", at + 2), text.size() - 1) + (next == '*' ? 1 : 0);
      for (; at <= end && at < text.size(); ++at) text[at] = text[at] == '\n' ? '\n' : ' ';
      --at;
    }
  }
  return text;
}

// C++ has no way to let `__shared__` mean `static` in one declaration and follow `extern` in another. So an
// array that is declared with both becomes a reference to dynamic shared memory.
std::string without_extern_shared(std::string_view text) {
  static const auto& declaration = *new std::regex(
      R"(\b(?:extern\b((?:\s|volatile|__device__|(?:__align__|alignas)\([^;{}]{1,40}?\)){1,40})__shared__|__shared__\s+extern))"
      R"(\b([^;{}\[]{1,200}?)\b(\w+)\s*\[\s*\]([^;{}]{0,100});)");
  if (text.find("extern") == std::string_view::npos || text.find("__shared__") == std::string_view::npos) {
    return std::string(text);
  }
  return std::regex_replace(without_comments(std::string(text)), declaration,
                            "$1 static $2 (&$3)[]$4 = kiln::emulator::DynamicShared();");
}

template <class Pointer>
Pointer symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) throw std::runtime_error(formatted("it lacks {}", name));
  return reinterpret_cast<Pointer>(address);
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
  for (const cuda::Header& file : headers) write(include / file.name, without_extern_shared(file.text));
  // Those in a folder replace templates. The others go where no file of a user's can lie.
  for (const cuda::Header& file : embedded_device_files()) {
    const std::filesystem::path name = file.name;
    write(include / (name.has_parent_path() ? name : "prelude" / name), file.text);
  }
  const bool has_user_code = std::ranges::count(headers, "prelude/user.cuh", &cuda::Header::name) > 0;
  write(folder / "kernel.cpp",
        formatted("{}{}{}", has_user_code ? "#include \"prelude/cuda_names.cuh\"\n" : "",
                  without_extern_shared(source), formatted(kEpilogue, kernel)));

  std::istringstream command(compiler_command());
  std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
  words.insert(words.end(), {"-I", include, "-include", include / "prelude/builtins.cuh",
                             folder / "kernel.cpp", "-o", folder / "kernel.so"});
  // Kiln's templates need nothing of libstdc++, whose symbols take the linker most of its time to read.
  if (!has_user_code && environment::emulator_compiler().empty()) {
    words.insert(words.end(), {"-fno-threadsafe-statics", "-nodefaultlibs", "-lm", "-lc", "-lgcc"});
  }
  const bool has_succeeded = run_process(std::move(words), folder / "log") == 0;
  log = read_file(folder / "log").value_or("");
  const auto library = read_file(folder / "kernel.so");
  if (!has_succeeded || !library) return {};
  const std::size_t size = library->size();
  return std::string(kMagic) + std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + *library;
}

Kernel::Kernel(const void* object, const Machine& machine) : machine_(&machine) {
  const auto* bytes = static_cast<const char*>(object);
  if (std::strncmp(bytes, kMagic.data(), kMagic.size()) != 0) {
    throw std::runtime_error("it is not the emulator's");
  }
  std::size_t size = 0;
  std::memcpy(&size, bytes + kMagic.size(), sizeof(size));
  library_.assign(bytes + kMagic.size() + sizeof(size), size);
  void* handle = load();
  name_ = symbol<const char* (*)()>(handle, "kiln_name")();
  for (const int* next = symbol<const int* (*)()>(handle, "kiln_parameter_sizes")(); *next > 0; ++next) {
    parameter_sizes_.push_back(*next);
  }
}

const Instance& Kernel::instance(std::size_t number) {
  while (instances_.size() <= number) load();
  return instances_[number];
}

// From a file of its own, since the loader would share one that it has seen.
void* Kernel::load() {
  const TemporaryFolder folder;
  cache::replace_file(folder / "kernel.so", library_);
  void* handle = dlopen((folder / "kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  *symbol<const Machine**>(handle, "kiln_machine") = machine_;
  instances_.push_back(
      {symbol<decltype(Instance::entry)>(handle, "kiln_entry"), symbol<char*>(handle, "kiln_shared_memory")});
  return handle;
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
