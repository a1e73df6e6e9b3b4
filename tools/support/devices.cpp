#include "tools/support/devices.hpp"

#include <algorithm>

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

void choose_emulated_arch(const std::vector<std::string>& archs) {
  const char* (*present)(const char*) = nullptr;
  cuda::Library(with_emulator({}).driver).resolve(present, "kilnEmulatorPresent");
  // Loading it as the driver will say what is wrong.
  if (present == nullptr) return;
  if (std::ranges::count(archs, environment::emulator_arch()) == 0) {
    for (const std::string& arch : archs) {
      if (present(arch.c_str()) == nullptr) return;
    }
  }
  if (const char* problem = present(nullptr)) throw Error(ErrorCode::argument, problem);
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
