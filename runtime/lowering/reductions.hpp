#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

enum class Reducer : std::uint8_t { sum, prod, mean, max, min, argmax, argmin, any, all, logsumexp };

struct ReducedAxes {
  std::optional<Dims> axes;  ///< Without them, all.
  bool keepdims = false;
  std::string_view text = {};  ///< The reduction as the program wrote it, for fault reports.
};

/// Adds a step that writes a temporary, and returns its value.
Array reduce(Program& program, Reducer reducer, const Array& input, const ReducedAxes& over);

/// Divides by the number of elements less `correction`.
Array variance(Program& program, const Array& input, const ReducedAxes& over, const Array& correction);

}  // namespace kiln
