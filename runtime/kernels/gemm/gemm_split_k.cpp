#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/gemm/invariance.hpp"

namespace kiln {
namespace {

constexpr std::size_t kCandidatesPerTile = 3;

struct Sharing {
  Pipeline pipeline;
  bool is_swapped;
  int splits;
  double microseconds;
};

// Where half of an SM's shared memory makes a deep pipeline, the rest lets the next kernel start.
int stage_count(const Pipeline& pipeline, const Target& target) {
  constexpr int kDeepEnough = 8;
  constexpr int kMostStages = 16;
  constexpr int kReservedPerBlock = 1024;
  const int in_half = (target.shared_bytes - kReservedPerBlock) / 2 / pipeline.stage_bytes();
  return std::min(in_half >= kDeepEnough ? in_half : target.shared_bytes / pipeline.stage_bytes(),
                  kMostStages);
}

Candidate build(const Problem& problem, const ProductShape& shape, Sharing sharing) {
  Pipeline& pipeline = sharing.pipeline;
  pipeline.stages = stage_count(pipeline, problem.target);
  const int shared_bytes = pipeline.stages * pipeline.stage_bytes();

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_split_k",
                        (pipeline.consumer_warps() + pipeline.producers) * kWarpSize);
  builder.set_blocks_per_sm(pipeline.accumulators_per_thread() * (promotes(shape) ? 2 : 1) > 64 ? 1 : 2);
  builder.set_cluster(sharing.splits);
  builder.define("kIsSwapped", sharing.is_swapped ? 1 : 0,
                 "whether M is the shorter side: wgmma takes 64 rows, but as few as 8 columns");
  begin_product(builder, shape, pipeline.tile_m, pipeline.tile_n);
  add_cluster_epilogue(builder, shape, pipeline.accumulators_per_thread(),
                       sharing.is_swapped ? shape.m : shape.n);
  add_mainloop(builder, shape, pipeline, shared_bytes);
  builder.add_divisor("splits.count", sharing.splits);

  const std::string tile = formatted("{}x{}", pipeline.tile_m, pipeline.tile_n);
  builder.finish({shape.element_name(), tile}, pipeline.tiles(shape) * sharing.splits, shared_bytes);
  return candidate.finish(
      formatted("wgmma on {}{}, with K in {} parts", sharing.is_swapped ? "swapped operands and " : "",
                pipeline.text(), sharing.splits),
      sharing.microseconds);
}

ProductShape swapped(ProductShape shape) {
  std::swap(shape.a, shape.b);
  std::swap(shape.m, shape.n);
  std::swap(shape.scales_of_a, shape.scales_of_b);
  if (shape.second) shape.second->is_of_a = true;
  return shape;
}

std::vector<Pipeline> pipelines_for(const Problem& problem, const ProductShape& shape, Offer offer) {
  // Pieces keep to two widths, since they add to the kernels that a varying M needs.
  const int of_pieces = shape.stretch > 0 && shape.n <= 16 ? 16 : 64;
  const int narrowest = !is_k_major(shape.b) ? 64 : offer == Offer::best ? of_pieces : 8;
  const int widest = static_cast<int>(
      std::clamp<Int>(ceil_power_of_two(shape.n), narrowest, 128 / shape.parts_of_b()) * shape.parts_of_b());
  std::vector<Pipeline> pipelines = {{64, widest}};
  if (widest == 128) pipelines.insert(pipelines.end(), {{64, 64}, {128, 128}});
  // Stretches gain from this kernel only in its narrow tiles, of which an SM may hold two.
  if (shape.stretch > 0) pipelines = {{64, std::min(widest, 64)}};
  if (!pipelines[0].suits(shape) && widest < 128) pipelines = {{128, widest}};
  if (problem.program.is_batch_invariant) {
    for (int width = std::min(widest, 64) / 2; width >= narrowest; width /= 2) {
      pipelines.push_back({64, width});
    }
    // Over all of K, narrow stages are used up faster than one thread can ask for them.
    for (Pipeline& pipeline : pipelines) pipeline.producers = pipeline.tile_m + pipeline.tile_n <= 96 ? 2 : 1;
  }
  std::erase_if(pipelines, [&](const Pipeline& pipeline) { return !pipeline.suits(shape); });
  return pipelines;
}

// The best few for each tile.
std::vector<Sharing> sharings_of(const Problem& problem, const ProductShape& shape, bool is_swapped,
                                 Offer offer) {
  const Target& target = problem.target;
  const auto most_splits =
      shape.stretch > 0 || problem.program.is_batch_invariant
          ? 1
          : std::min<Int>({kMostSplits, target.most_cluster_blocks(), k_block_count(shape)});
  const Int slots = Int{shape.stretch > 0 ? 2 : 1} * target.nominal_sms;
  std::vector<Sharing> chosen;
  for (const Pipeline& pipeline : pipelines_for(problem, shape, offer)) {
    std::vector<Sharing> sharings;
    for (int splits = 1; splits <= most_splits && runs_at_once(pipeline.tiles(shape), splits, slots);
         ++splits) {
      sharings.push_back(
          {pipeline, is_swapped, splits, split_k_microseconds(shape, pipeline, splits, target)});
    }
    std::ranges::stable_sort(sharings, {}, &Sharing::microseconds);
    sharings.resize(std::min(sharings.size(), kCandidatesPerTile));
    chosen.insert(chosen.end(), sharings.begin(), sharings.end());
  }
  return chosen;
}

}  // namespace

void add_cluster_epilogue(LaunchBuilder& builder, const ProductShape& shape, int accumulators_per_thread,
                          Int n) {
  const int width = power_of_two_in(n, 4);
  builder.define("kPadding", kStagingPadding);
  builder.define("kWidth", width);
  builder.define("kUnroll",
                 epilogue_unroll(shape, width, std::clamp(accumulators_per_thread / width / 2, 1, 8)));
  builder.add_formula("product.epilogue.formula", "EpilogueFormula", shape.epilogue, {width});
}

// A cluster lies within one group of SMs, so larger ones leave some unused.
bool runs_at_once(Int tiles, int splits, Int slots) {
  return tiles * splits <= (splits <= 2 ? slots : slots * 3 / 4);
}

Candidates plan_gemm_split_k(const Problem& problem, const ProductShape& shape, Offer offer) {
  const bool may_swap = shape.m < shape.n && may_swap_operands(problem.program, shape);
  const ProductShape oriented = may_swap ? swapped(shape) : shape;
  std::vector<Sharing> chosen = sharings_of(problem, oriented, may_swap, offer);
  // Where K may not be split, the narrow tiles of either side must fill the card. But with very few rows,
  // most of an unswapped stage is zeros, and too little of B is in flight.
  constexpr Int kFewestUnswappedRows = 17;
  if (may_swap && problem.program.is_batch_invariant && shape.m >= kFewestUnswappedRows) {
    std::ranges::copy(sharings_of(problem, shape, false, offer), std::back_inserter(chosen));
  }
  if (offer == Offer::best && !chosen.empty()) {
    chosen = {std::ranges::min(chosen, {}, &Sharing::microseconds)};
  }
  Candidates candidates;
  for (const Sharing& sharing : chosen) {
    candidates.push_back(build(problem, sharing.is_swapped ? oriented : shape, sharing));
  }
  return candidates;
}

}  // namespace kiln
