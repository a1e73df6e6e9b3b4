#include "runtime/c/status.hpp"

#include "kiln/error.hpp"

struct kiln_status {
  kiln_code code;
  std::string message;
};

namespace kiln::c {
namespace {

constexpr kiln_code code_of(ErrorCode code) { return static_cast<kiln_code>(static_cast<int>(code) + 1); }

static_assert(code_of(ErrorCode::syntax) == KILN_ERROR_SYNTAX && code_of(ErrorCode::io) == KILN_ERROR_IO);

// For when there is no memory left to say more.
kiln_status* last_resort() noexcept {
  static kiln_status status = {KILN_ERROR_HOST, "out of memory"};
  return &status;
}

kiln_status describe_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return {code_of(error.code()), error.what() + (error.log().empty() ? "" : "\n" + error.log())};
  } catch (const std::exception& error) {
    return {KILN_ERROR_HOST, error.what()};
  }
}

}  // namespace

kiln_status* status_of_exception() noexcept {
  try {
    return new kiln_status(describe_exception());
  } catch (...) {
    return last_resort();
  }
}

}  // namespace kiln::c

kiln_code kiln_status_code(const kiln_status* status) { return status != nullptr ? status->code : KILN_OK; }

const char* kiln_status_message(const kiln_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void kiln_status_destroy(kiln_status* status) {
  if (status != kiln::c::last_resort()) delete status;
}
