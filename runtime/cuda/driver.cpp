#include "runtime/cuda/driver.hpp"

#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>

#include "base/child_process.hpp"
#include "base/environment.hpp"
#include "base/fail.hpp"
#include "runtime/cuda/library.hpp"

namespace kiln::cuda {
namespace {

constexpr std::string_view kAdvice =
    "Install NVIDIA's driver, version 525 or later (in a container, pass the GPU in), or set KILN_DRIVER to "
    "its libcuda.";

constexpr std::string_view kForkAdvice =
    "The child of a fork cannot use a driver that its parent has started. Set KILN_FORK_SAFE=1 or "
    "Settings::fork_safe, and let nothing use the GPU before the fork.";

void refuse_stub(const Library& library, const Driver& driver) {
  // Every function of the stub returns this. It comes first, since an old stub also lacks symbols.
  int version = 0;
  if (driver.cuDriverGetVersion == nullptr || driver.cuDriverGetVersion(&version) != kStubLibrary) return;
  fail(ErrorCode::no_driver,
       "{} is the CUDA toolkit's stub, which is only for linking. Take its folder out of LD_LIBRARY_PATH and "
       "the program's run path, and do not name it in KILN_DRIVER.\n{}",
       library.path(), kAdvice);
}

std::unique_ptr<Driver> open_driver(const std::string& path) {
  auto opened = std::make_unique<Driver>();
  Driver& driver = *opened;
  Library library(path);
#define KILN_RESOLVE(symbol, parameters) library.resolve(driver.symbol, #symbol);
  KILN_DRIVER_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
#define KILN_RESOLVE(symbol, parameters) library.resolve_if_present(driver.symbol, #symbol);
  KILN_GREEN_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  refuse_stub(library, driver);
  if (!library.problem().empty()) {
    fail(ErrorCode::no_driver, "no usable NVIDIA driver. Searched for {}{}: {}\n{}", path,
         path.find('/') == std::string::npos ? " on the loader's path" : "", library.problem(), kAdvice);
  }
  driver.path = library.path();
  driver.object_format = library.object_format();
  driver.check(driver.cuDriverGetVersion(&driver.version), "read the driver's version");
  return opened;
}

}  // namespace

const Driver& Driver::load_without_starting(const std::string& setting) {
  // Never destroyed: a tensor in a static variable may be freed after this file's statics.
  static auto& drivers = *new std::map<std::string, std::unique_ptr<Driver>>;
  static std::mutex mutex;
  std::string path = environment::driver(setting);
  if (path.empty()) path = "libcuda.so.1";
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Driver>& driver = drivers[path];
  if (!driver) driver = open_driver(path);
  return *driver;
}

const Driver& Driver::load(const std::string& setting) {
  const Driver& driver = load_without_starting(setting);
  driver.start();
  return driver;
}

// Threads may do this side by side, as cuInit allows.
void Driver::start_once() const {
  const Status status = cuInit(0);
  if (status != kSuccess && status != kNoDevice) {
    fail(ErrorCode::no_driver, "the driver {} does not start: {}\n{}", path, status_name(status),
         status == kNotInitialized ? kForkAdvice : kAdvice);
  }
  if (status == kNoDevice || device_count() == 0) {
    fail(ErrorCode::no_device, "the driver {} finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
         path);
  }
  starter_ = getpid();
}

int Driver::arch_without_starting(int ordinal) const {
  const auto start_and_ask = [&] {
    start();
    return arch(device(ordinal));
  };
  // The application may have started it.
  int count = 0;
  return cuDeviceGetCount(&count) == kSuccess ? start_and_ask() : ask_child_process(start_and_ask);
}

int Driver::device_count() const {
  int count = 0;
  check(cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

std::string Driver::status_name(Status status) const {
  const char* name = nullptr;
  return cuGetErrorName(status, &name) == kSuccess && name != nullptr ? name
                                                                      : formatted("CUDA error {}", status);
}

void Driver::throw_failure(Status status, std::string_view action) const {
  if (starter_ != 0 && starter_ != getpid()) {
    fail(ErrorCode::driver, "could not {}: {}\n{}", action, status_name(status), kForkAdvice);
  }
  if (status == kInvalidClusterSize) {
    fail(ErrorCode::driver,
         "could not {}: {}\nThe stream's part of the GPU is too small for the kernel's clusters. Prepare the "
         "operation for that stream.",
         action, status_name(status));
  }
  fail(status == kOutOfMemory ? ErrorCode::out_of_memory : ErrorCode::driver, "could not {}: {}", action,
       status_name(status));
}

int Driver::device(int ordinal) const {
  if (ordinal < 0 || ordinal >= device_count()) {
    fail(ErrorCode::no_device, "there is no GPU {}; the driver finds {}", ordinal, device_count());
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

std::optional<int> Driver::device_at(Address address) const {
  start();
  unsigned memory_type = 0;
  int ordinal = 0;
  std::array attributes = {kPointerMemoryType, kPointerOrdinal};
  std::array<void*, 2> values = {&memory_type, &ordinal};
  check(cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address),
        "find the array's GPU");
  return memory_type != 0 ? std::optional(ordinal) : std::nullopt;
}

std::string Driver::device_name(int device) const {
  std::array<char, 256> name = {};
  check(cuDeviceGetName(name.data(), name.size() - 1, device), "read the GPU's name");
  return name.data();
}

}  // namespace kiln::cuda
