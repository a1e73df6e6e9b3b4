#include <array>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

struct Tiling {
  PortableTile tile;
  int warps_m, warps_n;
  int stages;

  // 8 floats of padding put the rows that a warp stores at once in different banks.
  int staging_pitch() const { return tile.n + 8; }
  int shared_bytes() const {
    return std::max(stages * (tile.m + tile.n) * 128, tile.m * staging_pitch() * 4);
  }
};

// A warp tile of 64x64 reads the least shared memory per product that the register file allows.
constexpr auto kTilings = std::to_array<Tiling>({
    {{128, 256, 1.0, 1}, 2, 4, 3},
    {{128, 128, 0.95, 1.8}, 2, 2, 3},
    {{64, 64, 0.5, 1.1}, 2, 2, 4},
});

// Of a cp.async.
constexpr int kCopyBytes = 16;

Candidate build(const Problem& problem, const ProductShape& shape, const Tiling& tiling,
                double microseconds_per_result) {
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_mma", tiling.warps_m * tiling.warps_n * 32);
  // Left to itself, the compiler may spill the accumulators in order to fit more blocks.
  builder.set_blocks_per_sm(1);
  add_strided_product(builder, shape, tiling.tile.m, tiling.tile.n);
  for (const auto& [name, operand] : {std::pair("kAlignedA", &shape.a), {"kAlignedB", &shape.b}}) {
    const bool is_aligned = has_whole_chunks(problem.program, shape, *operand, kCopyBytes);
    builder.define(name, is_aligned ? 1 : 0);
    if (!is_aligned) builder.note_access(as_rows(*operand), size_of(operand->dtype), kCopyBytes);
  }
  builder.define("kWarpsM", tiling.warps_m);
  builder.define("kWarpsN", tiling.warps_n);
  builder.define("kStages", tiling.stages, "K blocks that are on their way into shared memory");
  builder.define("kStagingPitch", tiling.staging_pitch());
  const std::string tile = formatted("{}x{}", tiling.tile.m, tiling.tile.n);
  builder.finish({shape.element_name(), tile}, shape.most_tiles(tiling.tile.m, tiling.tile.n),
                 tiling.shared_bytes());
  return finish_portable(candidate, shape, tiling.tile, microseconds_per_result, "mma.sync");
}

}  // namespace

Candidates plan_gemm_mma(const Problem& problem, const ProductShape& shape) {
  const Costs& costs = *problem.target.costs;
  const bool is_aligned = has_whole_chunks(problem.program, shape, shape.a, kCopyBytes) &&
                          has_whole_chunks(problem.program, shape, shape.b, kCopyBytes);
  const double k_blocks = static_cast<double>(ceil_div(shape.k * size_of(shape.a.dtype), 128)) *
                          (is_aligned ? 1 : costs.unaligned_slowdown);
  Candidates candidates;
  for (const Tiling& tiling : kTilings) {
    if (tiling.shared_bytes() > problem.target.shared_bytes) continue;
    candidates.push_back(build(problem, shape, tiling, (k_blocks + 4) / costs.mma_results));
  }
  return candidates;
}

}  // namespace kiln
