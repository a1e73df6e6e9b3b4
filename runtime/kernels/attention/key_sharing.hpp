// The ways in which the blocks of attention_mma share out the keys of a tile of queries.
#pragma once

#include "runtime/kernels/attention/tiled_attention.hpp"

namespace kiln {

/// Evenly, as in splits.cuh, or for batch invariance by the fixed parts of shared_parts.cuh.
class KeySharing {
 public:
  /// Whether 32-bit arithmetic and a modest scratch buffer serve any lengths.
  static bool is_possible(const Problem& problem, const Attention& attention, AttentionTile tile);

  /// Takes its scratch. The card holds `resident_blocks` at once.
  KeySharing(CandidateBuilder& candidate, const TiledAttention& tiled, Int resident_blocks);

  Int blocks() const { return blocks_; }
  const char* text() const;

  /// Adds the field `work`, and its type.
  void add_to(LaunchBuilder& builder) const;

  /// Adds the launch that finishes the rows. If the order is free, `lanes` threads share a chunk.
  void add_merge(int lanes) const;

 private:
  void add_parts(LaunchBuilder& builder, const std::string& prefix) const;

  CandidateBuilder& candidate_;
  const TiledAttention& tiled_;
  bool is_fixed_;
  Int tiles_;
  Int most_parts_;  // Of a tile, if they are fixed.
  Int blocks_;
  View spans_, denominators_, sums_;
};

}  // namespace kiln
