#include "base/environment.hpp"

#include <charconv>
#include <cstdlib>

#include "base/byte_limit.hpp"
#include "base/fail.hpp"
#include "base/spelling.hpp"

namespace kiln::environment {
namespace {

std::string text(const char* variable, const std::string& setting = {}) {
  const char* value = std::getenv(variable);
  return setting.empty() && value != nullptr ? value : setting;
}

bool is_on(const char* variable, bool setting = false) {
  const std::string value = lower_case(text(variable));
  if (setting || value == "1" || value == "true" || value == "on" || value == "yes") return true;
  if (value.empty() || value == "0" || value == "false" || value == "off" || value == "no") return false;
  fail(ErrorCode::argument, "{} is '{}', but must be 1 or 0", variable, value);
}

std::optional<Int> bytes(const char* variable, Int setting, std::string_view what) {
  if (setting < 0) fail(ErrorCode::argument, "{} is {} bytes, but cannot be negative", what, setting);
  if (setting > 0) return setting;
  if (text(variable).empty()) return std::nullopt;
  return within([&] { return variable; }, [&] { return read_byte_limit(text(variable)); });
}

}  // namespace

std::string driver(const std::string& setting) { return text("KILN_DRIVER", setting); }
std::string nvrtc(const std::string& setting) { return text("KILN_NVRTC", setting); }
std::string cache_dir(const std::string& setting) { return text("KILN_CACHE_DIR", setting); }
std::string record(const std::string& setting) { return text("KILN_RECORD", setting); }
std::vector<std::string> bundles() { return split_at_colons(text("KILN_BUNDLE")); }
std::vector<std::string> cache_layers(const std::vector<std::string>& setting) {
  return setting.empty() ? split_at_colons(text("KILN_CACHE_LAYERS")) : setting;
}

std::optional<Int> cache_limit(Int setting) {
  return bytes("KILN_CACHE_LIMIT", setting, "the cache's limit");
}
std::optional<Int> memory_limit(Int setting) {
  return bytes("KILN_MEMORY_LIMIT", setting, "the memory limit");
}
std::optional<Int> call_cache_limit(Int setting) {
  return bytes("KILN_CALL_CACHE_LIMIT", setting, "the call cache's limit");
}

bool strict(bool setting) { return is_on("KILN_STRICT", setting); }
bool no_fallback(bool setting) { return is_on("KILN_NO_FALLBACK", setting); }
bool fork_safe(bool setting) { return is_on("KILN_FORK_SAFE", setting); }
bool log(bool setting) { return is_on("KILN_LOG", setting); }
bool line_info() { return is_on("KILN_LINE_INFO"); }
bool no_dependent_launch() { return is_on("KILN_NO_DEPENDENT_LAUNCH"); }

std::string emulator_compiler() { return text("KILN_EMULATOR_CXX"); }

std::string emulator_arch() {
  const std::string arch = text("KILN_EMULATOR_ARCH");
  return arch.empty() ? "sm_80" : arch;
}

std::uint64_t emulator_seed() {
  const std::string digits = text("KILN_EMULATOR_SEED");
  const char* end = digits.c_str() + digits.size();
  std::uint64_t seed = 0;
  const auto [stop, error] = std::from_chars(digits.c_str(), end, seed);
  if (!digits.empty() && (error != std::errc() || stop != end)) {
    fail(ErrorCode::argument, "KILN_EMULATOR_SEED is '{}', but must be a whole number from 0 to 2^64 - 1",
         digits);
  }
  return seed;
}

std::string home() { return text("HOME"); }
std::string xdg_cache_home() { return text("XDG_CACHE_HOME"); }
std::string cuda_home() { return text("CUDA_HOME"); }
std::string virtual_env() { return text("VIRTUAL_ENV"); }
std::string conda_prefix() { return text("CONDA_PREFIX"); }

void stop_serving() {
  for (const char* variable : {"KILN_STRICT", "KILN_RECORD"}) unsetenv(variable);
}

}  // namespace kiln::environment
