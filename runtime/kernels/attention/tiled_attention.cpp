#include "runtime/kernels/attention/tiled_attention.hpp"

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/segments/segments.hpp"

namespace kiln {
namespace {

void add_absent(LaunchBuilder& builder, const std::string& field, const char* type) {
  builder.define_type(type, "Absent");
  builder.add_integer(field, 0);
}

void add_optional(LaunchBuilder& builder, const std::string& field, const char* type,
                  const std::optional<View>& view) {
  if (!view) return add_absent(builder, field, type);
  builder.define_type(type, formatted("Tensor<{}, {}>", name_of(view->dtype), view->layout.rank()));
  builder.add_tensor(field, *view);
}

void add_formula(LaunchBuilder& builder, const std::string& field, const char* type, const NodePtr& root) {
  root ? builder.add_formula(field, type, root) : add_absent(builder, field, type);
}

void add_formulas(LaunchBuilder& builder, const std::string& field, const NodePtr& scale,
                  const NodePtr& score, const NodePtr& mask) {
  add_formula(builder, field + ".scale", "Scale", scale);
  add_formula(builder, field + ".score", "Score", score);
  add_formula(builder, field + ".mask", "Mask", mask);
}

}  // namespace

bool reads_variable(const NodePtr& root, std::string_view name) {
  return std::ranges::any_of(nodes_of(root), [&](const Node* node) {
    return node->form == Node::Form::variable && node->text == name;
  });
}

View for_any_sequence(View view) {
  if (view.layout.shape[0] == 1) view.layout.strides[0] = 0;
  return view;
}

TiledAttention::TiledAttention(CandidateBuilder& candidate, const Attention& attention, AttentionTile tile)
    : candidate_(candidate), attention_(attention), tile_(tile) {
  const bool is_general = candidate.problem().is_general;
  if (attention.query_segments) query_offsets_ = write_offsets(candidate, *attention.query_segments, false);
  if (attention.has_ragged_keys()) {
    const bool are_same = !is_general && attention.key_segments == attention.query_segments;
    key_offsets_ =
        are_same ? query_offsets_ : write_offsets(candidate, attention.key_segments.value(), false);
  }
  if (attention.mask && tile.keys > 0) classify_tiles();
}

Int TiledAttention::pack_size(const Attention& attention, AttentionTile tile) {
  const bool fits = attention.most_queries() * attention.group() <= Attention::kMostRows;
  return tile.packs_heads && fits ? attention.group() : 1;
}

Int TiledAttention::typical_tiles(const Attention& attention, AttentionTile tile) {
  const Int pack = pack_size(attention, tile);
  return attention.sequences * (attention.heads() / pack) *
         ceil_div(attention.typical_queries() * pack, tile.rows);
}

Int TiledAttention::tiles_across() const {
  const Int rows = attention_.most_queries() * pack_size(attention_, tile_);
  return query_offsets_ ? (rows / tile_.rows) + attention_.sequences + 2 : ceil_div(rows, tile_.rows);
}

void TiledAttention::classify_tiles() {
  constexpr int kThreads = 128;
  constexpr Int kBlocksPerSm = 16;
  // The longest of ragged sequences is unknown, and a class for every pair of tiles would be quadratic in the
  // batch.
  constexpr Int kMostListedIfRagged = 1024;
  const NodePtr& mask = attention_.mask;
  Int listed = ceil_div(attention_.most_keys(), tile_.keys);
  if (attention_.window) listed = std::min(listed, ceil_div(*attention_.window + tile_.rows, tile_.keys) + 1);
  if (key_offsets_) listed = std::min(listed, kMostListedIfRagged);
  const Dims distinct = {attention_.key_segments || reads_variable(mask, "b") ? batches() : 1,
                         reads_variable(mask, "h") ? packs() : 1, tiles_across(), listed};
  classes_ = candidate_.scratch(i32, distinct);
  for (const int axis : {0, 1}) classes_->layout.strides[axis] *= distinct[axis] > 1 ? 1 : 0;

  Dims blocks = {distinct[0] * distinct[2], distinct[1]};
  blocks.push_back(
      std::min(ceil_div(kBlocksPerSm * candidate_.problem().target.nominal_sms, product_of(blocks)), listed));
  LaunchBuilder builder(candidate_, "attention/classify_tiles", kThreads);
  builder.define("kTileN", tile_.keys);
  add_sequences(builder, "sequences");
  add_formulas(builder, "formulas", nullptr, nullptr, mask);
  add_classes(builder, "classes");
  builder.add_space("blocks", blocks);
  builder.finish({formatted("{}x{}", tile_.rows, tile_.keys)}, product_of(blocks));
  candidate_.explain("the mask's empty tiles are found first, and ");
}

void TiledAttention::add_classes(LaunchBuilder& builder, const std::string& field) const {
  if (!classes_) return add_absent(builder, field, "Classes");
  builder.define_type("Classes", "TileClasses");
  builder.add_tensor(field + ".words", *classes_);
  builder.add_integer(field + ".listed", classes_->layout.shape.back());
}

void TiledAttention::add_to(LaunchBuilder& builder, int width) const {
  builder.define("kTileN", tile_.keys);
  builder.note_choice("tile_m", tile_.rows);
  builder.note_choice("tile_n", tile_.keys);
  builder.define_type("Query", attention_.q.dtype);
  builder.define_type("Key", attention_.k.dtype);
  builder.define_type("Value", attention_.v.dtype);
  add_sequences(builder, "attention.sequences");
  add_formulas(builder, "attention.formulas", attention_.scale, attention_.score, attention_.mask);
  add_classes(builder, "attention.classes");
  add_results(builder, "attention.results", width);
}

void TiledAttention::add_sequences(LaunchBuilder& builder, const std::string& field) const {
  const Attention& attention = attention_;
  builder.define_type("Real", compute_dtype(attention.q.dtype));
  builder.define("kTileM", tile_.rows);
  builder.define(
      "kPacksHeads", tile_.packs_heads ? 1 : 0,
      tile_.packs_heads ? "the heads of a group share a tile, and so read their keys once" : nullptr);
  builder.define("kHasWindow", attention.window ? 1 : 0);
  builder.add_integer(field + ".count", attention.sequences);
  builder.add_integer(field + ".queries", attention.most_queries());
  builder.add_integer(field + ".keys", attention.most_keys());
  builder.add_integer(field + ".ahead", attention.is_causal ? 0 : 2 * Attention::kMostRows);
  builder.add_integer(field + ".window", attention.window.value_or(0));
  builder.add_divisor(field + ".group", attention.group(), 32);
  builder.add_divisor(field + ".pack", pack_size(attention, tile_), 32);
  builder.add_divisor(field + ".tiles", tiles_across(), 32);
  add_optional(builder, field + ".query_offsets", "QueryOffsets", query_offsets_);
  add_optional(builder, field + ".key_offsets", "KeyOffsets", key_offsets_);
  const auto& keys = attention.key_segments;
  add_optional(builder, field + ".lengths", "KeyLengths",
               keys && keys->room ? std::optional(keys->bounds) : std::nullopt);
  add_optional(builder, field + ".pages", "Pages", attention.pages);
  builder.add_integer(field + ".page_count", attention.k.layout.shape[0]);
  builder.add_divisor(field + ".page_size", attention.k.layout.shape[2], 32);
  builder.add_fault_reporter(field + ".faults");
}

void TiledAttention::add_results(LaunchBuilder& builder, const std::string& field, int width) const {
  const Problem& problem = candidate_.problem();
  // The stores of the two results differ in their rank.
  const auto add_epilogue = [&](const char* name, const char* type, int rank, int chunk) {
    Stores stores = problem.step.stores;
    std::erase_if(stores, [&](const Store& store) {
      return store.target.layout.rank() != rank - (query_offsets_ ? 1 : 0);
    });
    if (stores.empty()) return add_absent(builder, field + name, type);
    Formula epilogue = Formula::of_epilogue(stores, problem.input_order());
    if (query_offsets_) {
      const Views views = views_in({&epilogue});
      reorder(views, rank == 4 ? Dims{1, 0, 2} : Dims{1, 0});
      add_axis(views, 0, 1);
    }
    builder.add_formula(field + name, type, epilogue, {chunk});
  };
  add_optional(builder, field + ".sinks", "Sinks", attention_.sinks);
  add_epilogue(".output", "OutputFormula", 4, width);
  add_epilogue(".lse", "LseFormula", 3, 1);
}

void TiledAttention::add_order(LaunchBuilder& builder, const std::string& field, Int fewest_tiles) const {
  // A third of an H100's L2, whose two halves may each hold a copy.
  constexpr Int kCachedBytes = Int{16} << 20;
  const Int bytes_per_key = (attention_.head_size() * size_of(attention_.k.dtype)) +
                            (attention_.value_size() * size_of(attention_.v.dtype));
  const Int key_heads =
      kCachedBytes / std::max<Int>(attention_.typical_keys(), 1) / std::max<Int>(bytes_per_key, 1);
  const Int packs_per_group = attention_.group() / pack_size(attention_, tile_);
  const Int most_rows =
      std::max(std::max<Int>(key_heads, 1) * packs_per_group, ceil_div(fewest_tiles, tiles_across()));
  // Only the general kernel, which has no tiles of keys, may have 2^31 tiles of queries.
  builder.define_index(tile_.keys > 0);
  const Int groups = builder.add_tile_scheduler(field + ".scheduler", {1},
                                                {batches() * packs(), tiles_across()}, {1, 1}, most_rows);
  builder.add_divisor(field + ".packs", packs());
  builder.add_integer(field + ".is_reversed", groups % 2);
}

}  // namespace kiln
