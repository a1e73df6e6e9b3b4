#include "runtime/cuda/nvrtc.hpp"

#include <pthread.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/spelling.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/cuda/nvrtc_places.hpp"

namespace kiln::cuda {
namespace {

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
  const std::string builtins = "libnvrtc-builtins.so." + nvrtc.version();
  if (!Library(std::filesystem::path(nvrtc.path).replace_filename(builtins)).problem().empty()) {
    nvrtc.builtins_problem = formatted("{} is not beside {}; put it there", builtins, nvrtc.path);
  }
  return {};
}

std::string_view wheel_for(int driver_major) {
  return driver_major == kOldestMajor ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc";
}

// The first that the log reports, which cites its file and line.
std::string first_error_in(std::string_view log) {
  constexpr std::array kMarks = {"error:", "error :", "error   :", "fatal   :"};
  for (const std::string_view line : lines_of(log)) {
    if (std::ranges::any_of(kMarks,
                            [&](const char* mark) { return line.find(mark) != std::string_view::npos; })) {
      return formatted(": {}", trimmed(line));
    }
  }
  return {};
}

std::string fetch(NvrtcProgram program, Status (*get_size)(NvrtcProgram, std::size_t*),
                  Status (*get)(NvrtcProgram, char*)) {
  std::size_t size = 0;
  if (get_size(program, &size) != kSuccess || size == 0) return {};
  std::string bytes(size, '\0');
  return get(program, bytes.data()) == kSuccess ? bytes : std::string();
}

// NVRTC recurses as deeply as the source nests, and the caller's stack may be small.
template <class Work>
void run_on_large_stack(Work work) {
  constexpr std::size_t kStackBytes = 64 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto start = [](void* given) -> void* {
    (*static_cast<Work*>(given))();
    return nullptr;
  };
  pthread_t thread = {};
  const bool has_thread = pthread_create(&thread, &attributes, start, &work) == 0;
  pthread_attr_destroy(&attributes);
  if (!has_thread) return work();
  pthread_join(thread, nullptr);
}

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

}  // namespace

Nvrtc Nvrtc::load(const std::string& setting, int driver_major, int arch) {
  const std::string chosen = environment::nvrtc(setting);
  if (chosen == "none") {
    fail(ErrorCode::no_compiler, "compiling is turned off (KILN_NVRTC or Settings::nvrtc is \"none\").");
  }
  std::vector<std::string> problems;
  std::optional<Nvrtc> second_best;
  for (const auto& [path, origin] : nvrtc_places(chosen)) {
    Nvrtc nvrtc;
    nvrtc.origin = origin;
    nvrtc.passed_over = problems;
    problems.push_back(open_nvrtc(nvrtc, path, driver_major));
    if (!problems.back().empty()) continue;
    if (arch == 0 || nvrtc.nearest_arch(arch) == arch) return nvrtc;
    problems.back() =
        formatted("{} is NVRTC {}, which does not know sm_{}", nvrtc.path, nvrtc.version(), arch);
    if (!second_best || nvrtc.nearest_arch(arch) > second_best->nearest_arch(arch)) {
      second_best = std::move(nvrtc);
    }
  }
  if (second_best) return std::move(*second_best);
  fail(ErrorCode::no_compiler,
       "no usable NVRTC. Kiln looked {}.\n  {}\nInstall it with 'pip install {}', or set KILN_NVRTC to the "
       "folder of its libnvrtc.so.",
       describe_search(chosen), joined(problems, "\n  "), wheel_for(driver_major));
}

// The first of a generation is the one whose cubins all the others run.
int Nvrtc::nearest_arch(int arch) const {
  for (const int known : {arch, arch / 10 * 10}) {
    if (std::ranges::count(archs, known) > 0) return known;
  }
  return 0;
}

// The '@' keeps an error from seeming to be in the user's name.cu. Kernels may share a name, and a profiler
// must not show one's lines for another's.
std::string generated_file_name(const std::string& name, std::string_view source) {
  return formatted("{}@generated-{:.8}.cu", name, checksum(source));
}

Compilation Nvrtc::compile(const std::string& name, const std::string& source,
                           std::span<const Header> headers, int arch, bool is_chip_specific,
                           std::span<const char* const> options) const {
  if (nearest_arch(arch) == 0) {
    fail(ErrorCode::no_compiler,
         "NVRTC {} ({}) cannot compile for sm_{}; it knows sm_{}. Install a newer one with 'pip install "
         "--upgrade {}', or name one with KILN_NVRTC.",
         version(), path, arch, joined(archs, ", sm_"), wheel_for(major));
  }
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name.data());
    texts.push_back(header.text.data());
  }
  const std::string arch_option =
      formatted("--gpu-architecture=sm_{}{}", nearest_arch(arch), is_chip_specific ? "a" : "");
  std::vector<const char*> all_options(options.begin(), options.end());
  all_options.push_back(arch_option.c_str());
  // Else it would read headers from the working folder, whose changes the cache cannot see.
  all_options.push_back("--no-source-include");
  // Else it would lift the process's stack limit, which a child that is started meanwhile inherits.
  all_options.push_back("--modify-stack-limit=false");
  // From 12.9 NVRTC's own cache calls cuInit, which breaks a later fork. Earlier versions reject the flag.
  if (std::pair(major, minor) >= std::pair(12, 9)) all_options.push_back("--no-cache");
  // It leaves out declarations that no template uses, which saves 20 ms and changes no cubin.
  if (std::pair(major, minor) >= std::pair(12, 4)) all_options.push_back("--minimal");

  const std::string file_name = generated_file_name(name, source);
  NvrtcProgram program = nullptr;
  Status status = nvrtcCreateProgram(&program, source.c_str(), file_name.c_str(),
                                     static_cast<int>(headers.size()), texts.data(), names.data());
  if (status != kSuccess) fail(ErrorCode::compile, "NVRTC could not create {}: status {}", name, status);
  const std::unique_ptr<NvrtcProgram, decltype(nvrtcDestroyProgram)> destroyer(&program, nvrtcDestroyProgram);
  run_on_large_stack([&] {
    status = nvrtcCompileProgram(program, static_cast<int>(all_options.size()), all_options.data());
  });
  Compilation compilation = {fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN),
                             without_terminator(fetch(program, nvrtcGetPTXSize, nvrtcGetPTX)),
                             without_terminator(fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog))};
  if (status != kSuccess || compilation.object.empty()) {
    const bool lacks_builtins = status == kBuiltinsFailure && !builtins_problem.empty();
    throw Error(ErrorCode::compile,
                formatted("{} could not compile {} for sm_{}{}",
                          object_format == "cubin" ? "NVRTC " + version() : "the emulator", name, arch,
                          lacks_builtins ? ": " + builtins_problem : first_error_in(compilation.log)),
                compilation.log);
  }
  return compilation;
}

}  // namespace kiln::cuda
