#include <array>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/decoder.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

constexpr auto kHeights = std::to_array({8, 16, 32, 64, 128, 192, 256});
constexpr int kBarrierBytes = 16;

int stage_k_of(const ProductShape& shape) { return kBoxRowBytes * shape.decoding->codes_per_byte(); }

struct Tiling {
  int tile_m, tile_n;
  int splits = 1;
  int stages_of_a = 0, stages_of_b = 0;
  int shared_bytes = 0;
  double microseconds = 0;

  // With few rows, a second block hides the first one's start and end.
  int blocks_per_sm() const { return tile_m <= 32 ? 2 : 1; }

  // Each stage costs the consumers a wait and a release, so short boxes share one.
  int boxes_of_a(const ProductShape& shape) const {
    return std::clamp(128 / tile_m, 1, std::min(stage_k_of(shape), 256) / 64);
  }

  // A comes from L2, so most of the room goes to the codes. False if there is too little.
  bool lay_out(const ProductShape& shape, const Target& target) {
    constexpr int kReservedPerBlock = 1024;
    constexpr int kMostStages = 8;
    const int room = ((target.shared_bytes + kReservedPerBlock) / blocks_per_sm()) - kReservedPerBlock -
                     entry_table_bytes(*shape.decoding);
    const int stage_of_a = (boxes_of_a(shape) * tile_m * kBoxRowBytes) + kBarrierBytes;
    const int stage_of_b = (tile_n * kBoxRowBytes) +
                           shared_value_bytes(*shape.decoding, tile_n, stage_k_of(shape)) + kBarrierBytes;
    const int fewest_of_a = tile_m > 64 ? 4 : tile_m > 16 && blocks_per_sm() == 2 ? 2 : 3;
    stages_of_b = std::min((room - (fewest_of_a * stage_of_a)) / stage_of_b, kMostStages);
    stages_of_a = std::min((room - (stages_of_b * stage_of_b)) / stage_of_a, kMostStages);
    shared_bytes =
        entry_table_bytes(*shape.decoding) + (stages_of_a * stage_of_a) + (stages_of_b * stage_of_b);
    return stages_of_b >= 2;
  }
};

Candidate build(const Problem& problem, const ProductShape& shape, const Tiling& tiling) {
  const int warpgroups = tiling.tile_n / 64;
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_packed", (warpgroups + 1) * 4 * kWarpSize);
  builder.target_sm_90a();
  builder.set_blocks_per_sm(tiling.blocks_per_sm());
  builder.set_cluster(tiling.splits);
  // The warps of an MmaConsumer share out K.
  const bool uses_mma =
      tiling.tile_m <= 16 && shape.decoding->bits >= 4 && !problem.program.is_batch_invariant;
  builder.define_type("Consumer", uses_mma ? "MmaConsumer<Config>" : "WgmmaConsumer<Config>");
  builder.define("kBlocksPerSm", tiling.blocks_per_sm());
  builder.define("kBoxesOfA", tiling.boxes_of_a(shape));
  const auto is_constant = [&](const View& part) { return problem.program.is_constant(part); };
  define_reading_ahead(builder, std::ranges::all_of(shape.parts_of(shape.b), is_constant));
  builder.define("kWarpgroups", warpgroups);
  begin_product(builder, shape, tiling.tile_m, tiling.tile_n);
  add_cluster_epilogue(builder, shape, tiling.tile_m / 2, shape.n);
  add_decoder(builder, *shape.decoding, shape.b.dtype, shape.dtype);
  builder.add_tensor_map(shape.a, tiling.tile_m);
  for (const View& part : shape.parts_of(shape.b)) {
    builder.add_tensor_map(part, tiling.tile_n / shape.parts_of_b());
  }
  builder.add_tensor("planes_of_a", planes_of(shape.a));
  builder.add_tensor("planes_of_b", planes_of(shape.b));
  builder.add_integer("stages_of_a", tiling.stages_of_a);
  builder.add_integer("stages_of_b", tiling.stages_of_b);
  builder.add_integer("shared_bytes", tiling.shared_bytes);
  builder.add_divisor("splits.count", tiling.splits);
  const std::string tile = formatted("{}x{}", tiling.tile_m, tiling.tile_n);
  builder.finish({name_of(shape.dtype), tile}, shape.most_tiles(tiling.tile_m, tiling.tile_n) * tiling.splits,
                 tiling.shared_bytes);
  return candidate.finish(formatted("codes are decoded for {} on tiles of {}, with K in {} parts",
                                    uses_mma ? "mma.sync" : "wgmma", tile, tiling.splits),
                          tiling.microseconds);
}

}  // namespace

Candidates plan_gemm_packed(const Problem& problem, const ProductShape& shape, Offer offer) {
  constexpr std::size_t kMostCandidates = 8;
  const Target& target = problem.target;
  const auto fits = [&](const View& view) { return fits_tensor_map(problem.program, view); };
  if (!fits(shape.a) || !std::ranges::all_of(shape.parts_of(shape.b), fits) || shape.k >= Int{1} << 30) {
    return {};
  }
  // A segment that is longer than its tile reads its weights again.
  const Int rows = shape.segments ? std::max<Int>(2 * shape.m, 16) : shape.m;
  const Int most_splits =
      shape.segments || shape.stretch > 0 || problem.program.is_batch_invariant
          ? 1
          : std::min<Int>({kMostSplits, target.most_cluster_blocks(), ceil_div(shape.k, stage_k_of(shape))});
  std::vector<Tiling> tilings;
  for (const int tile_m : kHeights) {
    if (2 * tile_m < std::min<Int>(rows, kHeights.back())) continue;
    for (const int tile_n : {128, 64}) {
      Tiling tiling = {tile_m, tile_n};
      if ((tile_n == 64 && tile_m > 64) || !tiling.lay_out(shape, target)) continue;
      for (const Int slots = Int{tiling.blocks_per_sm()} * target.nominal_sms; tiling.splits <= most_splits;
           ++tiling.splits) {
        if (tiling.splits > 1 && !runs_at_once(shape.tiles(tile_m, tile_n), tiling.splits, slots)) break;
        tiling.microseconds =
            packed_microseconds(shape, tile_m, tile_n, tiling.splits, tiling.blocks_per_sm(), target);
        tilings.push_back(tiling);
      }
    }
    if (tile_m >= rows) break;
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::microseconds);
  tilings.resize(std::min(tilings.size(), offer == Offer::best ? 1 : kMostCandidates));
  Candidates candidates;
  for (const Tiling& tiling : tilings) candidates.push_back(build(problem, shape, tiling));
  return candidates;
}

}  // namespace kiln
