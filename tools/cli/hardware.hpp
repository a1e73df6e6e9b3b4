// The roofline and the occupancy of an architecture's typical card, for reports.
#pragma once

#include "runtime/ir/steps/work.hpp"
#include "runtime/target/target.hpp"

namespace kiln::cli {

/// The rates of a typical card, in a microsecond.
struct Roof {
  std::string_view card;
  std::string_view unit;
  double bytes;  ///< In a large copy.
  double operations;

  /// The least that the work can take, in one launch.
  double floor_microseconds(const Work& work) const;

  /// "launch", "memory" or "arithmetic": whichever takes longest.
  std::string_view bound(const Work& work) const;
};

/// Nothing, for an architecture that came after this release.
std::optional<Roof> roof_of(const Target& target, Unit unit);

/// The least that a whole program can take, if each of its arguments and outputs moves once, at `bytes` a
/// microsecond, while all its steps' arithmetic runs.
struct Floor {
  double bytes;
  double microseconds;
  std::string_view bound;
};

Floor floor_of(const Program& program, const Target& target, double bytes);

struct Occupancy {
  Int blocks_per_sm;
  double share;            ///< Of the warps that an SM could hold.
  std::string_view limit;  ///< "threads", "blocks", "registers" or "shared memory".
};

std::optional<Occupancy> occupancy_of(const Target& target, Int threads, Int registers, Int shared_bytes);

}  // namespace kiln::cli
