#pragma once

#include <algorithm>

namespace kiln {

/// Which fields of a Variation a planner reads.
struct Knobs {
  bool threads = false, loads = false, registers = false, columns = false, staged = false, mapping = false;
};

/// How a planner departs from its rules, to give `kiln tune` more candidates. All but the last count
/// doublings, or if negative, halvings.
struct Variation {
  int threads = 0;    ///< In a block.
  int loads = 0;      ///< That a thread has in flight.
  int registers = 0;  ///< That a thread may use.
  int columns = 0;    ///< That a thread reduces side by side.
  int staged = 0;     ///< Bytes that a block holds in shared memory.
  int mapping = 0;    ///< Which of a reduction's thread mappings, counted from the best.

  bool turns_only(const Knobs& knobs) const {
    return (knobs.threads || threads == 0) && (knobs.loads || loads == 0) &&
           (knobs.registers || registers == 0) && (knobs.columns || columns == 0) &&
           (knobs.staged || staged == 0) && (knobs.mapping || mapping == 0);
  }

  static int apply(int doublings, int value) {
    return doublings >= 0 ? value << doublings : std::max(value >> -doublings, 1);
  }

  /// Larger blocks could need more than the 48 KB of static shared memory.
  int block(int usual) const { return std::clamp(apply(threads, usual), 64, std::max(usual, 512)); }
};

}  // namespace kiln
