#pragma once

#include <algorithm>

namespace kiln {

/// How a planner departs from its rules, to give `kiln tune` more candidates. All but the last count
/// doublings, or if negative, halvings. A planner ignores those that mean nothing to it.
struct Variation {
  int threads = 0;    ///< In a block.
  int loads = 0;      ///< That a thread has in flight.
  int registers = 0;  ///< That a thread may use.
  int columns = 0;    ///< That a thread reduces side by side.
  int staged = 0;     ///< Bytes that a block holds in shared memory.
  int seating = 0;    ///< The rank, by its estimate, of a reduction's.

  static int apply(int doublings, int value) {
    return doublings >= 0 ? value << doublings : std::max(value >> -doublings, 1);
  }

  /// Larger blocks could need more than the 48 KB of static shared memory.
  int block(int usual) const { return std::clamp(apply(threads, usual), 64, std::max(usual, 512)); }
};

}  // namespace kiln
