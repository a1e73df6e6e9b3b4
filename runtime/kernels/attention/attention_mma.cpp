#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/attention/tiled_attention.hpp"

namespace kiln {
namespace {

constexpr int kWarps = 4;
constexpr int kBlocksPerSm = 2;

// The warps of the first share out a tile's keys, and those of the others its rows. A warp of the last has 32
// rows, and so loads half as many fragments for each product.
constexpr AttentionTile kDecoding = {16, 64, true};
constexpr AttentionTile kMiddling = {64, 64, true};
constexpr AttentionTile kTall = {128, 64, true};

Int widest_head(const Attention& attention) {
  return std::max(attention.head_size(), attention.value_size());
}

AttentionTile tile_for_few_rows(const Attention& attention) {
  return attention.typical_rows() <= kDecoding.rows ? kDecoding : kMiddling;
}

int tile_bytes(const View& operand, int rows) {
  return rows *
         static_cast<int>(round_up(operand.layout.shape.back() * size_of(operand.dtype), kBoxRowBytes));
}

// The scratch of Parts, in splits.cuh.
struct Parts {
  View spans, denominators, sums;

  Parts(CandidateBuilder& candidate, Int tiles, Int blocks, Int rows, Int columns)
      : spans(candidate.scratch(c128, {std::min(tiles, blocks)})),
        denominators(candidate.scratch(c64, {2 * blocks, rows})),
        sums(candidate.scratch(f32, {2 * blocks, rows, columns})) {}

  void add_to(LaunchBuilder& builder, const std::string& field) const {
    builder.add_tensor(field + ".spans", spans);
    builder.add_tensor(field + ".denominators", denominators);
    builder.add_tensor(field + ".sums", sums);
  }
};

void add_merge(CandidateBuilder& candidate, const TiledAttention& tiled, const Parts& parts, int lanes) {
  constexpr int kThreads = 256;
  Dims shape = parts.sums.layout.shape;
  shape[0] = parts.spans.layout.shape[0];
  LaunchBuilder builder(candidate, "attention/merge_splits", kThreads);
  builder.define_index(true);
  builder.define("kLanes", lanes);
  builder.define("kLoadsInFlight", 5,
                 "eight key heads of one sequence have up to 34 parts each, which is then one round");
  tiled.add_sequences(builder, "sequences");
  tiled.add_results(builder, "results", 4);
  parts.add_to(builder, "parts");
  builder.add_space("chunks", shape, 4);
  builder.finish({"f32"}, ceil_div(product_of(shape) / 4 * lanes, kThreads));
}

// Whether the line of splits.cuh is short enough for 32-bit arithmetic, whatever the lengths are.
bool can_split(const Attention& attention, AttentionTile tile) {
  const Int most_tiles =
      TiledAttention::typical_tiles(attention, tile) + (2 * (attention.sequences + 1) * attention.heads());
  return elements_in({most_tiles, 1 + ceil_div(attention.most_keys(), tile.keys)}) < 0x1p30;
}

Candidate build(const Problem& problem, const Attention& attention, AttentionTile tile, bool splits) {
  constexpr int kMostStages = 4;
  constexpr int kReservedBytes = 1024;  // For each block, and for the scan's few words.
  const bool is_decoding = tile.rows == kDecoding.rows;
  const Int value_columns = round_up(attention.value_size(), 32 / size_of(attention.v.dtype));
  const int query_bytes = tile_bytes(attention.q, tile.rows);
  const int stage_bytes = tile_bytes(attention.k, tile.keys) + tile_bytes(attention.v, tile.keys);
  const auto stages_beside = [&](int blocks) {
    return ((problem.target.shared_bytes / blocks) - kReservedBytes - query_bytes) / stage_bytes;
  };
  // A block drains its stages at the end of each tile of queries. Where there are many, a third block fills
  // those gaps.
  const bool has_many_tiles = TiledAttention::typical_tiles(attention, tile) >= problem.target.nominal_sms;
  const bool has_third =
      is_decoding && splits && has_many_tiles && widest_head(attention) <= 128 && stages_beside(3) >= 2;
  const int blocks_per_sm = has_third ? 3 : kBlocksPerSm;
  const int stages = std::clamp(stages_beside(blocks_per_sm), 1, is_decoding ? kMostStages : 2);
  const int exchange_bytes =
      is_decoding ? kWarps * tile.rows * (static_cast<int>(value_columns) + 16 + 2) * 4 : 0;

  CandidateBuilder candidate(problem);
  const TiledAttention tiled(candidate, attention, tile);
  LaunchBuilder builder(candidate, "attention/attention_mma", kWarps * kWarpSize);
  builder.set_blocks_per_sm(blocks_per_sm);
  builder.define("kHeadSize", attention.head_size());
  builder.define("kValueSize", attention.value_size());
  builder.define("kValueColumns", value_columns);
  builder.define("kKeysPerWarp", is_decoding ? tile.keys / kWarps : tile.keys,
                 is_decoding ? "the rows fill one warp, so the warps share out the keys" : nullptr);
  builder.define("kStages", stages, "as many as leave room for two or three blocks on an SM");
  builder.define_type("Work", splits ? "Splits<Config>" : "QueryOrder<Config>");
  tiled.add_to(builder, 4);

  const Int blocks = splits ? Int{blocks_per_sm} * problem.target.nominal_sms : tiled.slots() * tiled.packs();
  std::optional<Parts> parts;
  if (splits) {
    const Int rows = attention.most_queries() * TiledAttention::pack_size(attention, tile);
    parts.emplace(candidate, tiled.slots() * tiled.packs(), blocks, std::min<Int>(rows, tile.rows),
                  attention.value_size());
    builder.add_integer("work.blocks", blocks);
    builder.add_integer("work.slots", tiled.slots());
    builder.add_integer("work.packs", tiled.packs());
    parts->add_to(builder, "work.parts");
  } else {
    tiled.add_order(builder, "work");
  }
  builder.add_tensor("q", attention.q);
  builder.add_tensor("k", attention.k);
  builder.add_tensor("v", attention.v);
  const std::string name = formatted("{}x{}", tile.rows, tile.keys);
  builder.finish({name_of(attention.q.dtype), name}, blocks,
                 std::max(query_bytes + (stages * stage_bytes), exchange_bytes));
  if (parts) add_merge(candidate, tiled, *parts, !is_decoding ? 1 : has_many_tiles ? 2 : 8);
  return candidate.finish(
      formatted("mma.sync on tiles of {}, with {}", name,
                splits ? "the keys split evenly on the device" : "a block for each tile of queries"));
}

}  // namespace

// The merge costs a launch, in which a block gets through about four tiles of keys.
bool gains_from_splits(const Attention& attention, const Target& target) {
  const AttentionTile tile = tile_for_few_rows(attention);
  const bool may_be_uneven = attention.key_segments && attention.typical_rows() <= tile.rows;
  const Int keys = attention.typical_keys();
  return can_split(attention, tile) && keys > Int{4} * tile.keys && keys >= 4 * attention.typical_queries() &&
         (may_be_uneven || TiledAttention::typical_tiles(attention, tile) < target.nominal_sms);
}

Candidates plan_attention_mma(const Problem& problem, const Attention& attention) {
  const AttentionTile tile = tile_for_few_rows(attention);
  const bool splits = gains_from_splits(attention, problem.target);
  Candidates candidates = {build(problem, attention, tile, splits)};
  if (can_split(attention, tile)) candidates.push_back(build(problem, attention, tile, !splits));
  // Heads above 128 leave no registers for a second slab, and those up to 64 leave enough for twice the keys.
  if (attention.typical_rows() <= tile.rows || widest_head(attention) > 128) return candidates;
  AttentionTile tall = kTall;
  if (widest_head(attention) <= 64 && attention.typical_keys() > Int{4} * tall.keys) tall.keys *= 2;
  const bool is_best = !splits && TiledAttention::typical_tiles(attention, tall) >=
                                      Int{kBlocksPerSm} * problem.target.nominal_sms;
  candidates.insert(is_best ? candidates.begin() : candidates.end(), build(problem, attention, tall, false));
  return candidates;
}

}  // namespace kiln
