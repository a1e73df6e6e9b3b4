#pragma once

#include <string>

#include "runtime/core/integers.hpp"

namespace kiln {

/// What planners know of an architecture. Cards of one architecture share their kernels, so the count of
/// SMs is that of a typical one.
struct Target {
  int arch;  ///< 90 for sm_90.
  int nominal_sms;
  int shared_bytes;          ///< The most that one block can ask for.
  bool is_portable = false;  ///< As in Options.

  /// In blocks: the most that every whole card with clusters allows. A partition of one may hold fewer.
  static constexpr int kLargestCluster = 8;
  int cluster_limit = kLargestCluster;

  std::string name() const { return "sm_" + std::to_string(arch); }

  bool has_clusters() const { return arch >= 90 && !is_portable; }
  int most_cluster_blocks() const { return has_clusters() ? cluster_limit : 1; }

  /// Neither earlier nor later chips have it.
  bool has_wgmma() const { return arch == 90 && !is_portable; }

  static constexpr int kRegistersPerSm = 64 << 10;

  /// In blocks of 256 threads that have `registers` each.
  Int resident_threads(int registers) const {
    return Int{nominal_sms} * (kRegistersPerSm / registers / 256 * 256);
  }
};

constexpr int kOldestArch = 75;

Target target_for(int arch);

/// From "sm_90", "SM_90", "sm_90a", "90", "90-real", "9.0" or "9.0+PTX".
Target parse_target(std::string_view name);

}  // namespace kiln
