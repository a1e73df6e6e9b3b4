// What the planners of attention share: the fields of templates/attention/attention.cuh.
#pragma once

#include "runtime/kernels/launch_builder.hpp"

namespace kiln {

struct AttentionTile {
  int rows;
  int keys;
  bool packs_heads = false;  ///< Its rows take in all the heads of a key head.
};

/// For batch invariance, every kernel's tiles have this many keys.
constexpr int kFixedTileKeys = 64;

/// Attention, cut into tiles for one candidate.
class TiledAttention {
 public:
  /// Adds the launches that come first: those that write offsets, and that classify a mask's tiles.
  TiledAttention(CandidateBuilder& candidate, const Attention& attention, AttentionTile tile);

  static Int pack_size(const Attention& attention, AttentionTile tile);

  /// How many tiles of queries there are, if ragged sequences are equal.
  static Int typical_tiles(const Attention& attention, AttentionTile tile);

  const Attention& attention() const { return attention_; }
  AttentionTile tile() const { return tile_; }
  Int packs() const { return attention_.heads() / pack_size(attention_, tile_); }
  Int slots() const { return batches() * tiles_across(); }

  /// Adds the field `attention`, whose epilogue takes chunks of `width`.
  void add_to(LaunchBuilder& builder, int width) const;

  void add_sequences(LaunchBuilder& builder, const std::string& field) const;
  void add_results(LaunchBuilder& builder, const std::string& field, int width) const;

  /// Each of its raster groups has at least `fewest_tiles`.
  void add_order(LaunchBuilder& builder, const std::string& field, Int fewest_tiles = 1) const;

 private:
  Int batches() const { return attention_.q.layout.shape[0]; }
  Int tiles_across() const;
  void classify_tiles();
  void add_classes(LaunchBuilder& builder, const std::string& field) const;

  CandidateBuilder& candidate_;
  const Attention& attention_;
  AttentionTile tile_;
  std::optional<View> query_offsets_, key_offsets_, classes_;
};

bool reads_variable(const NodePtr& root, std::string_view name);

/// `view`, with a stride of 0 for a batch of one. Kernels then index it by the sequence, whatever that is.
View for_any_sequence(View view);

/// These take halves whose rows are aligned. Each gives its best first.
Candidates plan_attention_mma(const Problem& problem, const Attention& attention);
Candidates plan_attention_wgmma(const Problem& problem, const Attention& attention);

/// Whether the best of `plan_attention_mma` shares out the keys of a tile of queries among blocks.
bool gains_from_splits(const Problem& problem, const Attention& attention);

}  // namespace kiln
