#pragma once

#include <string>

#include "runtime/core/integers.hpp"

namespace kiln {

/// What planners know of an architecture. Cards of one architecture share their kernels, so the count of
/// SMs is that of a typical one.
struct Target {
  int arch;  ///< 90 for sm_90.
  int nominal_sms;
  int shared_bytes;  ///< The most that one block can ask for.

  std::string name() const { return "sm_" + std::to_string(arch); }

  /// In blocks: the most that every card with clusters allows.
  static constexpr int kLargestCluster = 8;
  int most_cluster_blocks() const { return arch >= 90 ? kLargestCluster : 1; }

  static constexpr int kRegistersPerSm = 64 << 10;

  /// In blocks of 256 threads that have `registers` each.
  Int resident_threads(int registers) const {
    return Int{nominal_sms} * (kRegistersPerSm / registers / 256 * 256);
  }

  /// Enough threads, with a few loads in flight each, to keep the memory system busy.
  Int saturating_threads() const { return Int{nominal_sms} * 1024; }
};

constexpr int kOldestArch = 75;

Target target_for(int arch);

/// From "sm_90".
Target parse_target(std::string_view name);

}  // namespace kiln
