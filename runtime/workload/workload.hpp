// Workload files. docs/command-line.md describes the format.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.hpp"
#include "kiln/user_code.hpp"

namespace kiln {

constexpr Int kMostWorkloadBytes = 64 << 20;

struct Op {
  std::string json;                      ///< On one line. Sweep reads it.
  std::string place = {};                ///< For messages, as `model.json: op 3 "ffn-up" at line 12`.
  std::vector<UserCode> user_code = {};  ///< Those of the workload's definitions that it calls.
};

using Workload = std::vector<Op>;

/// Checks all but the ops themselves, so that one bad op need not stop the others. `name` is for messages,
/// and `folder` is where the paths in definitions start.
Workload read_workload(std::string_view text, std::string_view name,
                       const std::filesystem::path& folder = {});

/// Its definitions, whichever ops use them. Of several with one name, the last counts.
std::vector<UserCode> read_definitions(std::string_view text, std::string_view name,
                                       const std::filesystem::path& folder);

/// Kiln writes a workload as these, with an op or a definition on each line between them.
constexpr std::string_view kWorkloadOpening = R"({"version": 1, "ops": [)";
constexpr std::string_view kWorkloadClosing = "\n]}\n";

/// The definitions of its user code, and then the op, which refers to them by their ids.
std::vector<std::string> lines_for(const Op& op);

std::string write_workload(const Workload& workload);

}  // namespace kiln
