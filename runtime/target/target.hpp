// What Kiln knows of each architecture.
#pragma once

#include <array>
#include <string>

#include "base/integers.hpp"
#include "runtime/target/costs.hpp"

namespace kiln {

struct Features {
  bool has_mma = false;  ///< mma.sync with bf16, tf32, int8 and f64, and cp.async.
  bool has_clusters = false;
  bool has_dependent_launch = false;
  bool has_wgmma = false;
};

/// A typical card, as its data sheet has it. Reports use it, and planners do not.
struct Card {
  std::string_view name;  ///< Empty if none is known.
  int warps_per_sm = 0;
  int blocks_per_sm = 0;
  double terabytes = 0;  ///< A second, as are the next.
  /// f32, f64, and dense products of f64, tf32, f16, fp8 and int8. A unit that the card lacks has its
  /// stand-in's rate.
  std::array<double, 7> teraflops = {};
};

/// Cards of one architecture share their kernels, so the count of SMs is that of a typical one.
struct Target {
  static constexpr int kRegistersPerSm = 64 << 10;
  /// In blocks: the most that every whole card with clusters allows.
  static constexpr int kLargestCluster = 8;

  int arch;  ///< 90 for sm_90.
  int nominal_sms;
  int shared_bytes;  ///< The most that one block can ask for.
  Features features;
  const Costs* costs;
  Card card = {};
  int cluster_limit = kLargestCluster;  ///< A partition of a card may hold fewer.

  std::string name() const { return "sm_" + std::to_string(arch); }
  int most_cluster_blocks() const { return features.has_clusters ? cluster_limit : 1; }

  /// For the option `portable`: without what only some of the architectures that it serves have.
  Target portable() const {
    Target plain = *this;
    plain.features.has_clusters = plain.features.has_wgmma = false;
    return plain;
  }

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
