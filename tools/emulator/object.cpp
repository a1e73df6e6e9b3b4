#include "tools/emulator/object.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "cache/files.hpp"
#include "cache/hash.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::emulator {
namespace {

constexpr std::string_view kMagic = "KILNEMU1";

// Every kernel has a kiln::Config of its own, so none may see another's symbols.
constexpr std::string_view kFlags =
    " -std=c++17 -O1 -w -pipe -shared -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing -ffp-contract=off";

constexpr std::string_view kEpilogue = R"(
extern "C" __global__ const int kiln_parameter_bytes = sizeof(kiln::Kernel);
)";

std::string compiler_command() {
  const char* chosen = std::getenv("KILN_EMULATOR_CXX");
  return (chosen != nullptr && *chosen != '\0' ? chosen : "c++") + std::string(kFlags);
}

bool run(std::vector<std::string> words, const std::filesystem::path& log) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "install a C++ compiler or set KILN_EMULATOR_CXX; cannot run " + words[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace

std::string build_object(const std::string& source, std::span<const cuda::Header> headers, std::string& log) {
  const TemporaryFolder folder;
  for (const auto files : {headers, embedded_device_files()}) {
    for (const cuda::Header& file : files) {
      std::filesystem::create_directories((folder / file.name).parent_path());
      cache::replace_file(folder / file.name, file.text);
    }
  }
  cache::replace_file(folder / "kernel.cpp", source + std::string(kEpilogue));

  std::istringstream command(compiler_command());
  std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
  words.insert(words.end(), {"-I", folder.path(), "-include", folder / "builtins.cuh", folder / "kernel.cpp", "-o", folder / "kernel.so"});
  const bool has_succeeded = run(std::move(words), folder / "log");
  log = cache::read_file(folder / "log").value_or("");
  const auto library = cache::read_file(folder / "kernel.so");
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
    return "emulated-" + cache::digest(parts).substr(0, 12);
  }());
  return format;
}

}  // namespace kiln::emulator
