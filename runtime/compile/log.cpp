#include "runtime/compile/log.hpp"

#include <cstdio>

#include "base/environment.hpp"

namespace kiln {

Log::Log(const Settings& settings) : callback_(settings.log) {
  takes_notes_ = environment::log(callback_ != nullptr);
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
