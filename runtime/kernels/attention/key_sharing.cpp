#include "runtime/kernels/attention/key_sharing.hpp"

namespace kiln {
namespace {

constexpr int kWidth = 4;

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

// The scratch in which blocks leave their parts.
class Parts {
 public:
  Parts(CandidateBuilder& candidate, const TiledAttention& tiled, Int places)
      : rows_(rows_of_part(tiled.attention(), tiled.tile())),
        denominators_(candidate.scratch(c64, {places, rows_})),
        sums_(candidate.scratch(f32, {places, rows_, tiled.attention().value_size()})) {}

  void add_to(LaunchBuilder& builder, const std::string& field) const {
    builder.add_tensor(field + ".denominators", denominators_);
    builder.add_tensor(field + ".sums", sums_);
  }

  /// Adds the last fields of a kernel that merges `tiles`, and returns how many chunks those have.
  Int add_to_merge(LaunchBuilder& builder, Int tiles) const {
    const Dims shape = {tiles, rows_, sums_.layout.shape.back()};
    add_to(builder, "parts");
    builder.add_space("chunks", shape, kWidth);
    return product_of(shape) / kWidth;
  }

 private:
  Int rows_;
  View denominators_, sums_;
};

class EvenSplits final : public KeySharing {
 public:
  EvenSplits(CandidateBuilder& candidate, const TiledAttention& tiled, Int blocks)
      : tiled_(tiled),
        blocks_(blocks),
        spans_(candidate.scratch(c128, {std::min(tiled.slots() * tiled.packs(), blocks)})),
        parts_(candidate, tiled, 2 * blocks) {}

  Int blocks() const override { return blocks_; }
  const char* text() const override { return "the keys split evenly on the device"; }

  void add_to(LaunchBuilder& builder) const override {
    builder.define_type("Work", "Splits<Config>");
    builder.add_integer("work.blocks", blocks_);
    builder.add_integer("work.slots", tiled_.slots());
    builder.add_integer("work.packs", tiled_.packs());
    builder.add_tensor("work.spans", spans_);
    parts_.add_to(builder, "work.parts");
  }

  void add_merge(CandidateBuilder& candidate, int lanes) const override {
    constexpr int kThreads = 256;
    LaunchBuilder builder(candidate, "attention/merge_splits", kThreads);
    builder.define_index(true);
    builder.define("kLanes", lanes);
    builder.define("kLoadsInFlight", 5,
                   "eight key heads of one sequence have up to 34 parts each, which is then one round");
    tiled_.add_sequences(builder, "sequences");
    tiled_.add_results(builder, "results", kWidth);
    builder.add_tensor("spans", spans_);
    const Int chunks = parts_.add_to_merge(builder, spans_.layout.shape[0]);
    builder.finish({"f32"}, ceil_div(chunks * lanes, kThreads));
  }

 private:
  const TiledAttention& tiled_;
  Int blocks_;
  View spans_;
  Parts parts_;
};

class SharedParts final : public KeySharing {
 public:
  SharedParts(CandidateBuilder& candidate, const TiledAttention& tiled, Int resident_blocks)
      : tiled_(tiled),
        tiles_(tiled.slots() * tiled.packs()),
        most_parts_(count_parts(tiled.attention(), tiled.tile())),
        blocks_per_tile_(std::min(std::max(resident_blocks / tiles_, kFewestPerTile), most_parts_)),
        parts_(candidate, tiled, tiles_ * most_parts_) {}

  Int blocks() const override { return tiles_ * blocks_per_tile_; }
  const char* text() const override { return "the keys in parts that their positions fix"; }

  void add_to(LaunchBuilder& builder) const override {
    builder.define_type("Work", "SharedParts<Config>");
    tiled_.add_order(builder, "work.order");
    builder.add_divisor("work.blocks_per_tile", blocks_per_tile_);
    builder.add_integer("work.most_parts", most_parts_);
    parts_.add_to(builder, "work.parts");
  }

  void add_merge(CandidateBuilder& candidate, int /*lanes*/) const override {
    constexpr int kThreads = 64;
    LaunchBuilder builder(candidate, "attention/merge_parts", kThreads);
    builder.define("kTileN", tiled_.tile().keys);
    tiled_.add_sequences(builder, "sequences");
    tiled_.add_results(builder, "results", kWidth);
    tiled_.add_order(builder, "order");
    builder.add_integer("most_parts", most_parts_);
    builder.finish({"f32"}, ceil_div(parts_.add_to_merge(builder, tiles_), kThreads));
  }

 private:
  // With many short blocks, the card evens out the lengths.
  static constexpr Int kFewestPerTile = 16;

  const TiledAttention& tiled_;
  Int tiles_;
  Int most_parts_;  // Of a tile.
  Int blocks_per_tile_;
  Parts parts_;
};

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

std::unique_ptr<KeySharing> KeySharing::of(CandidateBuilder& candidate, const TiledAttention& tiled,
                                           Int resident_blocks) {
  if (candidate.problem().program.is_batch_invariant) {
    return std::make_unique<SharedParts>(candidate, tiled, resident_blocks);
  }
  return std::make_unique<EvenSplits>(candidate, tiled, resident_blocks);
}

}  // namespace kiln
