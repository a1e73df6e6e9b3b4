// What the planners of kernels on segments share: segments/lengths.cuh and segments/segments.cuh.
#pragma once

#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

/// Whether 32-bit arithmetic can add up the lengths, and index the views.
bool fits_32_bits(const Segments& segments, Views views);

/// Adds a `Lengths`, and returns its type.
std::string add_lengths(LaunchBuilder& builder, const std::string& field, const Segments& segments);

/// Adds the launches that check the lengths and write their offsets, and returns those.
View write_offsets(CandidateBuilder& candidate, const Segments& segments, bool is_32_bits);

/// How a kernel learns where the segments start.
class Starts {
 public:
  /// Reading the caller's offsets as they are saves work, but they may fall where they ought to rise.
  enum class Offsets : std::uint8_t { as_given, rising };

  /// By each block, by the caller, or by an earlier launch.
  enum class Way : std::uint8_t { scanned, given, written };

  /// Adds any launches that write the offsets.
  Starts(CandidateBuilder& candidate, const Segments& segments, Offsets offsets, bool is_32_bits);

  Way way() const { return way_; }

  /// Adds the field `segments`.
  void add_to(LaunchBuilder& builder, int threads, Int blocks) const;

 private:
  Segments segments_;  // As the kernel reads them.
  Way way_;
};

}  // namespace kiln
