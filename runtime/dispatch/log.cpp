#include "runtime/dispatch/log.hpp"

#include <cstdio>

#include "runtime/cuda/library.hpp"

namespace kiln {

Log::Log(const Settings& settings) : callback_(settings.log) {
  takes_notes_ = cuda::switch_or_environment(callback_ != nullptr, "KILN_LOG");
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
