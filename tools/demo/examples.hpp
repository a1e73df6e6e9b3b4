#pragma once

#include <functional>

#include "tools/support/host_array.hpp"

namespace kiln::demo {

using Inputs = std::vector<HostArray>;

struct Example {
  std::string title;
  std::string program;
  std::vector<std::string> names;
  Inputs inputs;
  std::string result;  ///< An output, or an argument that is written in place.

  /// One element of the result, computed in f64.
  std::function<Number(const Inputs&, Int)> expected;

  /// The largest error allowed, relative to the expected value or to 1, whichever is more.
  double tolerance;

  /// Checking every element of a large product would take minutes.
  Int check_step = 1;

  Signature signature() const;

  /// Relative as `tolerance` is, and NaN if any element is.
  double largest_error(const HostArray& actual) const;
};

/// One of each kernel family: at full size for a GPU, or small for the emulator.
std::vector<Example> examples(bool is_small);

}  // namespace kiln::demo
