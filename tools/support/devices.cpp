#include "tools/support/devices.hpp"

#include "base/environment.hpp"
#include "base/formatted.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/library.hpp"

namespace kiln {

Settings with_emulator(Settings settings) {
  settings.driver = cuda::own_folder() + "/../lib/libkiln_emulator.so";
  if (environment::nvrtc(settings.nvrtc) != "none") settings.nvrtc = settings.driver;
  return settings;
}

std::string why_no_gpu(const Settings& settings) {
  try {
    cuda::Driver::load(settings.driver);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string describe_device(const Settings& settings) {
  const cuda::Driver& driver = cuda::Driver::load(settings.driver);
  const int device = driver.device(settings.device);
  return formatted("{} (sm_{})", driver.device_name(device), driver.arch(device));
}

bool is_emulated(const Settings& settings) {
  return cuda::Driver::load(settings.driver).object_format != "cubin";
}

}  // namespace kiln
