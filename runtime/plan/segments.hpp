// What the planners of kernels on segments share: prelude/lengths.cuh and prelude/segments.cuh.
#pragma once

#include "runtime/plan/launch_builder.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {

/// Whether 32-bit arithmetic can add up the lengths, and index the views.
bool fits_32_bits(const Segments& segments, Views views);

/// Adds a `Lengths`, and returns its type.
std::string add_lengths(LaunchBuilder& builder, const Segments& segments);

/// How a kernel learns where the segments start.
class Starts {
 public:
  /// Reading the caller's offsets as they are saves work, but they may fall where they ought to rise.
  enum class Offsets : std::uint8_t { as_given, rising };

  /// By each block, by the caller, or by an earlier launch.
  enum class Way : std::uint8_t { scanned, given, written };

  Starts(const Problem& problem, const Segments& segments, Offsets offsets, bool is_32_bits);

  Way way() const { return way_; }

  /// Adds the field `segments`.
  void add_to(LaunchBuilder& builder, int threads, Int blocks) const;

  /// The launch, after any that write the offsets. They take the scratch buffer from `scratch_bytes` on.
  Candidate before(Launch launch, const std::string& reason, Int scratch_bytes = 0) const;

 private:
  const Problem& problem_;
  const Segments& segments_;
  bool is_32_bits_;
  Way way_;
};

}  // namespace kiln
