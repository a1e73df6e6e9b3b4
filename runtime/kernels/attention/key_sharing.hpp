// The ways in which the blocks of attention_mma share out the keys of a tile of queries.
#pragma once

#include <memory>

#include "runtime/kernels/attention/tiled_attention.hpp"

namespace kiln {

class KeySharing {
 public:
  /// Whether 32-bit arithmetic and a modest scratch buffer serve any lengths.
  static bool is_possible(const Problem& problem, const Attention& attention, AttentionTile tile);

  /// Evenly, as in splits.cuh, or for batch invariance by the fixed parts of shared_parts.cuh. It takes its
  /// scratch. The card holds `resident_blocks` at once.
  static std::unique_ptr<KeySharing> of(CandidateBuilder& candidate, const TiledAttention& tiled,
                                        Int resident_blocks);

  virtual ~KeySharing() = default;

  virtual Int blocks() const = 0;
  virtual const char* text() const = 0;

  /// Adds the field `work`, and its type.
  virtual void add_to(LaunchBuilder& builder) const = 0;

  /// Adds the launch that finishes the rows. If the order is free, `lanes` threads share a chunk.
  virtual void add_merge(CandidateBuilder& candidate, int lanes) const = 0;
};

}  // namespace kiln
