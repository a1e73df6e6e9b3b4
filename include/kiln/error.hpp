#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "kiln/export.h"

namespace kiln {

enum class ErrorCode {
  syntax,         ///< The program does not parse.
  name,           ///< An unknown argument, function or option.
  shape,          ///< Shapes, axes or indices that do not fit.
  dtype,          ///< A dtype that the operation does not take.
  argument,       ///< Any other misuse of the API.
  limit,          ///< Valid, but beyond a documented limit.
  no_driver,      ///< The NVIDIA driver is missing or too old.
  no_device,      ///< The driver has no GPU that Kiln can use.
  no_compiler,    ///< A kernel is not cached, and there is no NVRTC or the mode is strict.
  compile,        ///< NVRTC refused a kernel; see Error::log.
  driver,         ///< A driver call failed.
  out_of_memory,  ///< The device is full, or the memory limit is reached. The runtime stays usable.
  device_fault,   ///< A kernel met bad data, such as a negative length.
  io,             ///< A file could not be read or written.
};

/// What Kiln throws. It never exits or aborts.
class KILN_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::string log = {})
      : std::runtime_error(message), code_(code), log_(std::make_shared<std::string>(std::move(log))) {}

  ErrorCode code() const noexcept { return code_; }

  /// The compiler's output, or an empty string.
  const std::string& log() const noexcept { return *log_; }

 private:
  ErrorCode code_;
  std::shared_ptr<const std::string> log_;  // Shared, so that copying an exception cannot throw.
};

}  // namespace kiln
