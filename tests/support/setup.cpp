#include "tests/support/setup.hpp"

#include <iostream>

#include "runtime/cuda/nvrtc.hpp"
#include "tests/support/catch.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {

bool skip(std::string_view reason) {
  std::cout << "SKIPPED: " << Catch::getResultCapture().getCurrentTestName() << ": " << reason << '\n';
  return false;
}

const Settings& settings() {
  static const TemporaryFolder cache;
  static const Settings chosen = [] {
    const Settings plain = {.cache_dir = cache.path()};
    return why_no_gpu(plain).empty() ? plain : with_emulator(plain);
  }();
  return chosen;
}

Settings with_cache_in(const std::string& folder) {
  Settings chosen = settings();
  chosen.cache_dir = folder;
  return chosen;
}

Runtime& runtime() {
  static Runtime shared(settings());
  return shared;
}

std::string where() { return describe_device(settings()); }
bool emulates_hopper() { return is_emulated(settings()) && where().ends_with("(sm_90)"); }
bool is_full() { return std::getenv("KILN_TEST_FULL") != nullptr; }
bool is_sanitized() { return std::getenv("KILN_TEST_SANITIZED") != nullptr; }

const std::vector<DType>& mixed_dtypes() {
  static const std::vector dtypes = {f16, bf16, f32, i32,     i64, c64,    f64,
                                     u8,  c128, i8,  boolean, i16, f8e4m3, f8e5m2};
  return dtypes;
}

bool has_gpu_or_skip() { return !is_emulated(settings()) || skip("this test needs a GPU"); }

bool has_hopper_or_skip() {
  return !is_emulated(settings()) || emulates_hopper() ||
         skip("this test needs a GPU, or else KILN_EMULATOR_ARCH=sm_90");
}

bool has_nvrtc_or_skip() {
  try {
    return cuda::Nvrtc::load({}, cuda::kAnyMajor).object_format == "cubin" ||
           skip("this test needs the real NVRTC");
  } catch (const Error& error) {
    return skip(error.what());
  }
}

void check_contains(const std::string& text, std::string_view part) {
  INFO("looking for '" << part << "' in:\n" << text);
  CHECK(text.find(part) != std::string::npos);
}

void check_error(const std::function<void()>& work, ErrorCode code, const std::vector<std::string>& parts) {
  try {
    work();
  } catch (const Error& error) {
    INFO(error.what());
    CHECK(error.code() == code);
    for (const std::string& part : parts) check_contains(error.what(), part);
    return;
  }
  FAIL_CHECK("nothing was thrown" << (parts.empty() ? "" : ", where the error should say: " + parts.front()));
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* previous = std::getenv(name_.c_str())) previous_ = previous;
  set(value);
}

ScopedVariable::~ScopedVariable() { set(previous_); }

void ScopedVariable::set(const std::optional<std::string>& value) const {
  value ? setenv(name_.c_str(), value->c_str(), 1) : unsetenv(name_.c_str());
}

}  // namespace kiln::test
