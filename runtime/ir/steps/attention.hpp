#pragma once

#include "runtime/ir/steps/kind.hpp"

namespace kiln {

/// softmax(score(q k^T scale)) v, over the keys that each query sees. Its results are the output, and the log
/// of the softmax's denominator.
struct Attention {
  static constexpr Traits kTraits = {Round::before_rows};

  /// Positions and counts of tiles are 32 bits wide on the device, and are added to each other.
  static constexpr Int kMostRows = Int{1} << 29;

  View q;     ///< [batch, heads, queries, D]. Ragged queries have a batch of one.
  View k, v;  ///< [batch or pages, key heads, keys, D], and likewise.
  Int sequences = 0;

  /// Formulas of variables and elements. The last two may be null.
  NodePtr scale = {}, score = {}, mask = {};

  bool is_causal = false;
  std::optional<Int> window = {};
  std::optional<View> sinks = {};
  std::optional<View> pages = {};
  std::optional<Segments> query_segments = {};
  std::optional<Segments> key_segments = {};  ///< They have a room each, unless the keys are ragged.

  Int heads() const { return q.layout.shape[1]; }
  Int group() const { return heads() / std::max<Int>(k.layout.shape[1], 1); }
  Int head_size() const { return q.layout.shape[3]; }
  Int value_size() const { return v.layout.shape[3]; }
  bool has_ragged_keys() const { return key_segments && !key_segments->room; }

  /// The most that one sequence can have.
  Int most_queries() const { return q.layout.shape[2]; }
  Int most_keys() const { return k.layout.shape[2] * (pages ? pages->layout.shape[1] : 1); }

  /// Of a sequence, if ragged ones are equal and others fill their room. Keys outside the window do not
  /// count.
  Int typical_queries() const;
  Int typical_keys() const;

  /// Those that share a key head: each of these queries, for each head of the group.
  Int typical_rows() const { return typical_queries() * group(); }

  std::vector<std::string> names() const { return {"attention"}; }
  Roots roots() const;
  std::vector<Segments> segments() const;
  Effort effort(const Stores& stores) const;
};

}  // namespace kiln
