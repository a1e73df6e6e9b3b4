#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// A size that varies between the launches of one operation: `first`, `first + step`, and so on up to `last`.
struct SizeRange {
  /// An extent of a tensor argument, or the value of an integer argument, that is `scale * size + offset`.
  struct Use {
    std::string argument;
    int axis = 0;
    std::int64_t scale = 1;
    std::int64_t offset = 0;

    /// It is the axis's stride. A tensor that is given no strides has row-major order at every size.
    bool is_stride = false;
  };

  std::string name;  ///< For messages and recordings, such as "M".
  std::int64_t first = 1;
  std::int64_t last = 1;

  /// A launch takes the size from the first of these that is no stride.
  std::vector<Use> uses;
  std::int64_t step = 1;
};

using SizeRanges = std::vector<SizeRange>;

}  // namespace kiln
