#include "tools/cli/output.hpp"

#include <cstdio>

namespace kiln::cli {
namespace {

struct Pending {
  bool is_json = false;
  Json results;
  std::string errors;
};

Pending& pending() {
  static Pending state;
  return state;
}

}  // namespace

void report_json(Json json) { pending().results = std::move(json); }

// Unlike `complain`, it does not throw if stderr is closed, since main calls it for what was thrown.
void report_error(const std::string& message) {
  static_cast<void>(std::fprintf(stderr, "kiln: %s\n", message.c_str()));
  std::string& errors = pending().errors;
  errors.append(errors.empty() ? "" : "\n").append(message);
}

void expect_json() { pending().is_json = true; }

bool finish_output() {
  auto [is_json, json, errors] = std::exchange(pending(), {});
  if (is_json && !errors.empty()) {
    // A script may look at this count alone.
    if (json.contains("failed") && json["failed"] == 0) json["failed"] = 1;
    json["error"] = errors;
  }
  if (!json.is_null()) {
    static_cast<void>(std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str()));
  }
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
}

}  // namespace kiln::cli
