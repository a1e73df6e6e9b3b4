#pragma once

#include "kiln/runtime.hpp"

namespace kiln {

/// To the application's callback, or else to stderr.
class Log {
 public:
  explicit Log(const Settings& settings);

  /// If not, `note` drops what it is given.
  bool takes_notes() const { return takes_notes_; }

  void note(const std::string& message) const noexcept { write(LogLevel::info, message); }
  void warn(const std::string& message) const noexcept { write(LogLevel::warning, message); }
  void write(LogLevel level, const std::string& message) const noexcept;

 private:
  std::function<void(LogLevel, const std::string&)> callback_;
  bool takes_notes_;
};

}  // namespace kiln
