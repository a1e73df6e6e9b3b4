// What a user is told when the driver or NVRTC is missing, and what loading them does to the process.
#include <sys/resource.h>

#include <fstream>
#include <future>

#include "runtime/compile/kernel_cache.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/setup.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/process.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

TEST_CASE("a missing driver says what was searched and what to install") {
  check_error([] { const Runtime none({.driver = "/nowhere/libcuda.so.1"}); }, ErrorCode::no_driver,
              {"/nowhere/libcuda.so.1", "Install"});
  check_error([] { const Runtime none({.driver = "libm.so.6"}); }, ErrorCode::no_driver, {"has no cuInit"});
  const ScopedVariable variable("KILN_DRIVER", "libabsent.so");
  check_error([] { const Runtime none; }, ErrorCode::no_driver, {"libabsent.so on the loader's path"});
}

TEST_CASE("a missing NVRTC says what was searched and what to install") {
  check_error([] { cuda::Nvrtc::load("/nowhere/libnvrtc.so", 13); }, ErrorCode::no_compiler,
              {"/nowhere/libnvrtc.so", "'pip install nvidia-cuda-nvrtc'"});
  check_error([] { cuda::Nvrtc::load("libm.so.6", 12); }, ErrorCode::no_compiler,
              {"has no nvrtcVersion", "nvidia-cuda-nvrtc-cu12"});
  const ScopedVariable variable("KILN_NVRTC", "none");
  check_error([] { cuda::Nvrtc::load({}, 13); }, ErrorCode::no_compiler, {"turned off"});
}

TEST_CASE("a compiler that does not suit the driver is refused") {
  const Settings emulated = with_emulator({});
  check_error([&] { cuda::Nvrtc::load(emulated.nvrtc, 11); }, ErrorCode::no_compiler,
              {"CUDA 11 driver cannot load"});
  check_error([&] { KernelCache(emulated, "cubin").compiler(); }, ErrorCode::no_compiler, {"matching pair"});
}

TEST_CASE("the toolkit's stub is named, with the fix") {
  const TemporaryFolder folder;
  const std::string stub = std::filesystem::path(folder.path()) / "libcuda.so";
  std::ofstream(stub + ".cpp") << R"(extern "C" int cuDriverGetVersion(int*) { return 34; })";
  REQUIRE(run_process({"c++", "-shared", "-fPIC", "-o", stub, stub + ".cpp"}, stub + ".log") == 0);
  for (const std::string& path : {stub, std::string("/usr/local/cuda/lib64/stubs/libcuda.so")}) {
    if (!std::filesystem::exists(path)) continue;
    check_error([&] { const Runtime none({.driver = path}); }, ErrorCode::no_driver,
                {path, "toolkit's stub", "LD_LIBRARY_PATH"});
  }
}

TEST_CASE("the process's stack limit stays as it is while NVRTC compiles") {
  if (!has_nvrtc_or_skip()) return;
  rlimit before = {};
  getrlimit(RLIMIT_STACK, &before);
  if (before.rlim_cur == before.rlim_max && !skip("this test needs a stack limit that can be lifted")) return;
  const cuda::Nvrtc nvrtc = cuda::Nvrtc::load({}, cuda::kAnyMajor);
  auto compiling = std::async(std::launch::async, [&] {
    nvrtc.compile("idle", R"(extern "C" __global__ void idle() {})", {}, 80, false, {});
  });
  rlimit now = before;
  while (now.rlim_cur == before.rlim_cur &&
         compiling.wait_for(std::chrono::microseconds(50)) != std::future_status::ready) {
    getrlimit(RLIMIT_STACK, &now);
  }
  compiling.get();
  CHECK(now.rlim_cur == before.rlim_cur);
}

}  // namespace
}  // namespace kiln::test
