#include "runtime/kernels/attention/key_sharing.hpp"

namespace kiln {
namespace {

// As attention/fixed_order.cuh has it.
constexpr Int kPartsPerLength = 16;

Int count_parts(const Attention& attention, AttentionTile tile) {
  Int last = ceil_div(attention.most_keys(), tile.keys) - 1;
  Int before = 0;
  for (; last >= 2 * kPartsPerLength; last /= 2) before += kPartsPerLength;
  return before + last + 1;
}

Int rows_of_part(const Attention& attention, AttentionTile tile) {
  return std::min<Int>(attention.most_queries() * TiledAttention::pack_size(attention, tile), tile.rows);
}

}  // namespace

bool KeySharing::is_possible(const Problem& problem, const Attention& attention, AttentionTile tile) {
  constexpr double kMostFixedSums = 1 << 26;
  const Int tiles = TiledAttention::typical_tiles(attention, tile);
  const Int most_tiles = tiles + (2 * (attention.sequences + 1) * attention.heads());
  if (!problem.program.is_batch_invariant) {
    return elements_in({most_tiles, 1 + ceil_div(attention.most_keys(), tile.keys)}) < 0x1p30;
  }
  return elements_in({attention.query_segments ? most_tiles : tiles, count_parts(attention, tile),
                      rows_of_part(attention, tile), attention.value_size()}) <= kMostFixedSums;
}

KeySharing::KeySharing(CandidateBuilder& candidate, const TiledAttention& tiled, Int resident_blocks)
    : candidate_(candidate),
      tiled_(tiled),
      is_fixed_(candidate.problem().program.is_batch_invariant),
      tiles_(tiled.slots() * tiled.packs()),
      most_parts_(count_parts(tiled.attention(), tiled.tile())),
      blocks_(resident_blocks) {
  if (is_fixed_) {
    // With many short blocks, the card evens out the lengths.
    constexpr Int kFewestPerTile = 16;
    blocks_ = tiles_ * std::min(std::max(resident_blocks / tiles_, kFewestPerTile), most_parts_);
  } else {
    spans_ = candidate.scratch(c128, {std::min(tiles_, blocks_)});
  }
  const Int places = is_fixed_ ? tiles_ * most_parts_ : 2 * blocks_;
  const Int rows = rows_of_part(tiled.attention(), tiled.tile());
  denominators_ = candidate.scratch(c64, {places, rows});
  sums_ = candidate.scratch(f32, {places, rows, tiled.attention().value_size()});
}

const char* KeySharing::text() const {
  return is_fixed_ ? "the keys in parts that their positions fix" : "the keys split evenly on the device";
}

void KeySharing::add_parts(LaunchBuilder& builder, const std::string& prefix) const {
  is_fixed_ ? builder.add_integer(prefix + "most_parts", most_parts_)
            : builder.add_tensor(prefix + "spans", spans_);
  builder.add_tensor(prefix + "parts.denominators", denominators_);
  builder.add_tensor(prefix + "parts.sums", sums_);
}

void KeySharing::add_to(LaunchBuilder& builder) const {
  builder.define_type("Work", is_fixed_ ? "SharedParts<Config>" : "Splits<Config>");
  if (is_fixed_) {
    tiled_.add_order(builder, "work.order");
    builder.add_divisor("work.blocks_per_tile", blocks_ / tiles_);
  } else {
    builder.add_integer("work.blocks", blocks_);
    builder.add_integer("work.slots", tiled_.slots());
    builder.add_integer("work.packs", tiled_.packs());
  }
  add_parts(builder, "work.");
}

void KeySharing::add_merge(int lanes) const {
  const int threads = is_fixed_ ? 64 : 256;
  Dims shape = sums_.layout.shape;
  shape[0] = is_fixed_ ? tiles_ : spans_.layout.shape[0];
  LaunchBuilder builder(candidate_, is_fixed_ ? "attention/merge_parts" : "attention/merge_splits", threads);
  if (is_fixed_) {
    builder.define("kTileN", tiled_.tile().keys);
  } else {
    builder.define_index(true);
    builder.define("kLanes", lanes);
    builder.define("kLoadsInFlight", 5,
                   "eight key heads of one sequence have up to 34 parts each, which is then one round");
  }
  tiled_.add_sequences(builder, "sequences");
  tiled_.add_results(builder, "results", 4);
  if (is_fixed_) tiled_.add_order(builder, "order");
  add_parts(builder, "");
  builder.add_space("chunks", shape, 4);
  builder.finish({"f32"}, ceil_div(product_of(shape) / 4 * (is_fixed_ ? 1 : lanes), threads));
}

}  // namespace kiln
