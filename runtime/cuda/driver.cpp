#include "runtime/cuda/driver.hpp"

#include <map>
#include <mutex>

#include "runtime/core/fail.hpp"
#include "runtime/cuda/library.hpp"

namespace kiln::cuda {
namespace {

constexpr std::string_view kAdvice =
    "Install NVIDIA's driver, version 525 or later (in a container, pass the GPU in), or set KILN_DRIVER to "
    "its libcuda.";

Driver open_driver(const std::string& path) {
  Driver driver;
  Library library(path);
#define KILN_RESOLVE(symbol, parameters) library.resolve(driver.symbol, #symbol);
  KILN_DRIVER_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  if (!library.problem().empty()) {
    fail(ErrorCode::no_driver, "no usable NVIDIA driver. Searched for {}{}: {}\n{}", path,
         path.find('/') == std::string::npos ? " on the loader's path" : "", library.problem(), kAdvice);
  }
  driver.path = library.path();
  driver.object_format = library.object_format();

  const Status status = driver.cuInit(0);
  if (status != kSuccess && status != kNoDevice) {
    fail(ErrorCode::no_driver, "the driver {} does not start: {}\n{}", driver.path,
         driver.status_name(status), kAdvice);
  }
  if (status == kSuccess) driver.check(driver.cuDeviceGetCount(&driver.device_count), "count the GPUs");
  if (driver.device_count == 0) {
    fail(ErrorCode::no_device, "the driver {} finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
         driver.path);
  }
  driver.check(driver.cuDriverGetVersion(&driver.version), "read the driver's version");
  return driver;
}

}  // namespace

const Driver& Driver::load(const std::string& setting) {
  // Never destroyed: a tensor in a static variable may be freed after this file's statics.
  static auto& drivers = *new std::map<std::string, Driver>;
  static std::mutex mutex;
  std::string path = setting_or_environment(setting, "KILN_DRIVER");
  if (path.empty()) path = "libcuda.so.1";
  const std::scoped_lock lock(mutex);
  const auto found = drivers.find(path);
  return found != drivers.end() ? found->second : drivers.emplace(path, open_driver(path)).first->second;
}

std::string Driver::status_name(Status status) const {
  const char* name = nullptr;
  return cuGetErrorName(status, &name) == kSuccess && name != nullptr ? name
                                                                      : formatted("CUDA error {}", status);
}

void Driver::throw_failure(Status status, std::string_view action) const {
  fail(status == kOutOfMemory ? ErrorCode::out_of_memory : ErrorCode::driver, "could not {}: {}", action,
       status_name(status));
}

int Driver::device(int ordinal) const {
  if (ordinal < 0 || ordinal >= device_count) {
    fail(ErrorCode::no_device, "there is no GPU {}; the driver finds {}", ordinal, device_count);
  }
  int device = 0;
  check(cuDeviceGet(&device, ordinal), "find the GPU");
  return device;
}

int Driver::attribute(int device, int which) const {
  int value = 0;
  check(cuDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

std::string Driver::device_name(int device) const {
  std::array<char, 256> name = {};
  check(cuDeviceGetName(name.data(), name.size() - 1, device), "read the GPU's name");
  return name.data();
}

}  // namespace kiln::cuda
