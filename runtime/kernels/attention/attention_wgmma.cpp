#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/attention/tiled_attention.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

constexpr int kBoxColumns = 64;

int boxes_of(Int columns) { return static_cast<int>(ceil_div(columns, kBoxColumns)); }

struct Stages {
  int of_queries = 1;
  int of_keys = 2;  // And as many of values.
};

int shared_bytes_of(const Attention& attention, AttentionTile tile, Stages stages = {}) {
  constexpr int kBarrierBytes = 16;
  const int key_boxes = boxes_of(attention.head_size());
  const int query_bytes = (tile.rows * key_boxes * kBoxRowBytes) + kBarrierBytes;
  const int key_bytes =
      (tile.keys * (key_boxes + boxes_of(attention.value_size())) * kBoxRowBytes) + (2 * kBarrierBytes);
  return (stages.of_queries * query_bytes) + (stages.of_keys * key_bytes);
}

// Spare room lets the producer run further into the next tile of queries, which short sequences need.
Stages stages_for(const Attention& attention, AttentionTile tile, const Target& target) {
  for (const Stages stages : {Stages{2, 4}, Stages{2, 2}}) {
    if (shared_bytes_of(attention, tile, stages) <= target.shared_bytes) return stages;
  }
  return {};
}

// A consumer's thread holds its sums, its scores, and the weights of the tile before. Formulas need registers
// too, which the largest tiles do not leave.
bool fits(const Attention& attention, AttentionTile tile, const Problem& problem) {
  const int sets_of_sums = problem.program.is_batch_invariant ? 2 : 1;
  const int held = (sets_of_sums * boxes_of(attention.value_size()) * kBoxColumns / 2) + (tile.keys * 3 / 4);
  const bool has_formulas = attention.score || attention.mask;
  if (has_formulas && std::max(tile.rows, tile.keys) > 128) return false;
  const int most_held = tile.rows > 128 ? 128 : has_formulas ? 176 : 196;
  const bool has_whole_pages = !attention.pages || std::has_single_bit(static_cast<unsigned>(tile.keys));
  return held <= most_held && has_whole_pages &&
         shared_bytes_of(attention, tile) <= problem.target.shared_bytes;
}

// In the time of one score. Each tile of keys also costs about 24 keys' worth, to rescale the sums and to
// wait. Three consumers hide the softmax better, which is most of the work where heads are small.
double estimate(const Attention& attention, AttentionTile tile, const Target& target) {
  constexpr Int kKeysPerTile = 24;
  constexpr Int kKeysPerStart = 128;
  const Int keys = attention.typical_keys();
  const Int queries = attention.typical_queries();
  // On average, a causal tile of queries ends halfway through a tile of keys. A window also starts so.
  const Int margin = tile.keys == tile.rows ? 0 : tile.keys / 2;
  Int seen = round_up(keys, tile.keys);
  if (attention.is_causal) seen = std::max<Int>(keys - (queries / 2), 0) + (tile.rows / 2) + margin;
  if (attention.window) seen = std::min(seen, *attention.window + tile.rows + (2 * margin));
  const Int waves = ceil_div(TiledAttention::typical_tiles(attention, tile), target.nominal_sms);
  return elements_in({waves, tile.rows}) * (tile.rows > 128 ? 0.9 : 1) *
         ((elements_in({seen, tile.keys + kKeysPerTile}) / tile.keys) + kKeysPerStart);
}

Candidate build(const Problem& problem, const Attention& attention, AttentionTile tile) {
  CandidateBuilder candidate(problem);
  const TiledAttention tiled(candidate, attention, tile);
  LaunchBuilder builder(candidate, "attention/attention_wgmma", ((tile.rows / 64) + 1) * 4 * kWarpSize);
  builder.target_sm_90a();
  builder.set_blocks_per_sm(1);
  builder.make_persistent();
  builder.define("kHeadSize", attention.head_size());
  builder.define("kValueSize", attention.value_size());
  builder.define("kValueColumns", Int{kBoxColumns} * boxes_of(attention.value_size()));
  builder.define("kKeysPerWarp", tile.keys);
  const Stages stages = stages_for(attention, tile, problem.target);
  builder.define("kQueryStages", stages.of_queries);
  builder.define("kStages", stages.of_keys);
  builder.define("kMergesParts", problem.program.is_batch_invariant ? 1 : 0);
  builder.define("kHasUnusedKeys", attention.key_segments || attention.window ? 1 : 0);
  tiled.add_to(builder, 4);
  // Blocks are dealt their tiles in advance. Causal tiles even out only if their lengths change little from
  // one wave to the next: with groups of one wave, the same blocks would get all the long ones.
  constexpr Int kWavesPerGroup = 4;
  tiled.add_order(builder, "order", attention.is_causal ? kWavesPerGroup * problem.target.nominal_sms : 1);
  const auto box_rows =
      static_cast<int>(attention.pages ? std::min<Int>(attention.k.layout.shape[2], tile.keys) : tile.keys);
  const auto add_operand = [&](const char* field, const View& operand, int rows) {
    builder.add_tensor_map(operand, rows);
    builder.add_tensor(field, planes_of(operand));
  };
  add_operand("planes_of_q", attention.q, tile.rows);
  add_operand("planes_of_k", attention.k, box_rows);
  add_operand("planes_of_v", attention.v, box_rows);
  builder.add_integer("box_rows", box_rows);
  const std::string name = formatted("{}x{}", tile.rows, tile.keys);
  builder.finish({name_of(attention.q.dtype), name}, tiled.slots() * tiled.packs(),
                 shared_bytes_of(attention, tile, stages));
  return candidate.finish(formatted("wgmma on tiles of {}, whose consumers play ping-pong", name));
}

}  // namespace

Candidates plan_attention_wgmma(const Problem& problem, const Attention& attention) {
  // A page is a box, and the swizzle repeats every 8 rows.
  const auto page_size = static_cast<std::uint64_t>(attention.k.layout.shape[2]);
  const auto is_readable = [&](const View& operand) {
    return is_half(operand.dtype) && fits_tensor_map(problem.program, operand);
  };
  if (!problem.target.features.has_wgmma ||
      (attention.pages && (page_size < 8 || !std::has_single_bit(page_size))) ||
      !std::ranges::all_of(std::array{attention.q, attention.k, attention.v}, is_readable)) {
    return {};
  }
  // Narrow tiles are only for heads that leave no room for others.
  std::vector<AttentionTile> tiles = {{192, 128}, {128, 176}, {128, 128}, {128, 80}, {128, 64}};
  if (problem.program.is_batch_invariant) tiles = {{192, kFixedTileKeys}, {128, kFixedTileKeys}};
  std::erase_if(tiles, [&](AttentionTile tile) { return !fits(attention, tile, problem); });
  const bool has_wide = !tiles.empty() && tiles.front().keys >= 128;
  std::erase_if(tiles, [&](AttentionTile tile) { return has_wide && tile.keys < 128; });
  std::ranges::stable_sort(tiles, {},
                           [&](AttentionTile tile) { return estimate(attention, tile, problem.target); });
  Candidates candidates;
  for (const AttentionTile tile : tiles) candidates.push_back(build(problem, attention, tile));
  return candidates;
}

}  // namespace kiln
