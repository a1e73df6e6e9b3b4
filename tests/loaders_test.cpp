// What a user is told when the driver or NVRTC is missing.
#include "runtime/dispatch/kernel_cache.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/setup.hpp"
#include "tools/support/devices.hpp"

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

}  // namespace
}  // namespace kiln::test
