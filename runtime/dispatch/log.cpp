#include "runtime/dispatch/log.hpp"

#include <cstdio>

#include "runtime/cuda/library.hpp"

namespace kiln {

Log::Log(const Settings& settings) : callback_(settings.log) {
  const std::string level = cuda::setting_or_environment({}, "KILN_LOG");
  takes_notes_ = callback_ || (!level.empty() && level != "0");
}

void Log::write(LogLevel level, const std::string& message) const noexcept {
  try {
    if (callback_) {
      callback_(level, message);
    } else if (takes_notes_ || level == LogLevel::warning) {
      static_cast<void>(std::fputs(("kiln: " + message + "\n").c_str(), stderr));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A call must not fail because its log did.
  }
}

}  // namespace kiln
