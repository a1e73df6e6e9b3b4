// Workload files. docs/command-line.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/integers.hpp"

namespace kiln {

constexpr Int kMostWorkloadBytes = 64 << 20;

struct Op {
  std::string json;        ///< On one line. Sweep reads it.
  std::string place = {};  ///< For messages, as `model.json: op 3 "ffn-up" at line 12`.
};

using Workload = std::vector<Op>;

/// Checks all but the ops themselves, so that one bad op need not stop the others. `name` is for messages.
Workload read_workload(std::string_view text, std::string_view name);

/// Kiln writes a workload as these, with an op on each line between them.
constexpr std::string_view kWorkloadOpening = R"({"version": 1, "ops": [)";
constexpr std::string_view kWorkloadClosing = "\n]}\n";

std::string write_workload(const Workload& workload);

}  // namespace kiln
