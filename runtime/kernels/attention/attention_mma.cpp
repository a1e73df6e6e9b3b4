#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/attention/key_sharing.hpp"

namespace kiln {
namespace {

constexpr int kWarps = 4;
constexpr int kBlocksPerSm = 2;
constexpr int kLoneWarpsPerSm = 8;

// The warps of the first, if it has several, share out a tile's keys, and those of the others its rows. A
// warp of the last has 32 rows, and so loads half as many fragments for each product.
constexpr AttentionTile kDecoding = {16, kFixedTileKeys, true};
constexpr AttentionTile kMiddling = {64, kFixedTileKeys, true};
constexpr AttentionTile kTall = {128, 64, true};

Int widest_head(const Attention& attention) {
  return std::max(attention.head_size(), attention.value_size());
}

// For batch invariance one warp takes all the keys of a tile. With many tiles, blocks of that warp alone hide
// each other's waits. With few, it is better to have three more that only fetch.
AttentionTile tile_for_few_rows(const Problem& problem, const Attention& attention, bool splits) {
  const bool has_many = !problem.is_general && splits &&
                        4 * TiledAttention::typical_tiles(attention, kDecoding) >= problem.target.nominal_sms;
  return attention.typical_rows() <= kDecoding.rows && (has_many || !problem.program.is_batch_invariant)
             ? kDecoding
             : kMiddling;
}

int tile_bytes(const View& operand, int rows) {
  return rows *
         static_cast<int>(round_up(operand.layout.shape.back() * size_of(operand.dtype), kBoxRowBytes));
}

Candidate build(const Problem& problem, const Attention& attention, AttentionTile tile, bool splits) {
  constexpr int kMostStages = 4;
  constexpr int kReservedBytes = 1024;  // For each block, and for the scan's few words.
  const bool is_one_warp = tile.rows == kDecoding.rows && problem.program.is_batch_invariant;
  const bool is_decoding = tile.rows == kDecoding.rows && !is_one_warp;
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
  const int blocks_per_sm = is_one_warp ? kLoneWarpsPerSm : has_third ? 3 : kBlocksPerSm;
  const int stages = std::clamp(stages_beside(blocks_per_sm), 1, is_decoding ? kMostStages : 2);
  const int exchange_bytes =
      is_decoding ? kWarps * tile.rows * (static_cast<int>(value_columns) + 16 + 2) * 4 : 0;

  CandidateBuilder candidate(problem);
  const TiledAttention tiled(candidate, attention, tile);
  LaunchBuilder builder(candidate, "attention/attention_mma", (is_one_warp ? 1 : kWarps) * kWarpSize);
  builder.set_blocks_per_sm(blocks_per_sm);
  builder.define("kHeadSize", attention.head_size());
  builder.define("kValueSize", attention.value_size());
  builder.define("kValueColumns", value_columns);
  builder.define("kKeysPerWarp", is_decoding ? tile.keys / kWarps : tile.keys,
                 is_decoding ? "the rows fill one warp, so the warps share out the keys" : nullptr);
  builder.define("kStages", stages, "as many as leave room for several blocks on an SM");
  builder.define("kMergesParts", problem.program.is_batch_invariant && !splits ? 1 : 0);
  if (!splits) builder.define_type("Work", "QueryOrder<Config>");
  tiled.add_to(builder, 4);

  const std::unique_ptr<KeySharing> sharing =
      splits ? KeySharing::of(candidate, tiled, Int{blocks_per_sm} * problem.target.nominal_sms) : nullptr;
  sharing ? sharing->add_to(builder) : tiled.add_order(builder, "work");
  builder.add_tensor("q", attention.q);
  builder.add_tensor("k", attention.k);
  builder.add_tensor("v", attention.v);
  const std::string name = formatted("{}x{}", tile.rows, tile.keys);
  builder.finish({name_of(attention.q.dtype), name},
                 sharing ? sharing->blocks() : tiled.slots() * tiled.packs(),
                 std::max(query_bytes + (stages * stage_bytes), exchange_bytes));
  if (sharing) sharing->add_merge(candidate, !is_decoding ? 1 : has_many_tiles ? 2 : 8);
  return candidate.finish(formatted("mma.sync on tiles of {}, with {}", name,
                                    sharing ? sharing->text() : "a block for each tile of queries"));
}

}  // namespace

// The merge costs a launch, in which a block gets through about four tiles of keys.
bool gains_from_splits(const Problem& problem, const Attention& attention) {
  const AttentionTile tile = tile_for_few_rows(problem, attention, true);
  const bool may_be_uneven = attention.key_segments && attention.typical_rows() <= tile.rows;
  const Int keys = attention.typical_keys();
  return KeySharing::is_possible(problem, attention, tile) && keys > Int{4} * tile.keys &&
         keys >= 4 * attention.typical_queries() &&
         (may_be_uneven || TiledAttention::typical_tiles(attention, tile) < problem.target.nominal_sms);
}

Candidates plan_attention_mma(const Problem& problem, const Attention& attention) {
  const AttentionTile tile = tile_for_few_rows(problem, attention, false);
  Candidates candidates = {build(problem, attention, tile, false)};
  if (problem.is_general) return candidates;
  const bool splits = gains_from_splits(problem, attention);
  const AttentionTile split_tile = tile_for_few_rows(problem, attention, true);
  if (KeySharing::is_possible(problem, attention, split_tile)) {
    candidates.insert(splits ? candidates.begin() : candidates.end(),
                      build(problem, attention, split_tile, true));
  }
  if (problem.program.is_batch_invariant) return candidates;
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
