#include <array>
#include <span>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

struct Tiling {
  PortableTile tile;
  int warps_m, warps_n;
  int stages;

  // 8 accumulators of padding put the rows that a warp stores at once in different banks.
  int staging_pitch() const { return tile.n + 8; }
  int shared_bytes(DType dtype) const {
    return std::max(stages * (tile.m + tile.n) * 128,
                    tile.m * staging_pitch() * size_of(compute_dtype(dtype)));
  }
};

// A warp tile of 64x64 reads the least shared memory per product that the register file allows.
constexpr auto kTilings = std::to_array<Tiling>({
    {{128, 256, 1.0, 1}, 2, 4, 3},
    {{128, 128, 0.95, 1.8}, 2, 2, 3},
    {{64, 64, 0.5, 1.1}, 2, 2, 4},
});

// An accumulator of f64 takes two registers, so a warp tile is half as large.
constexpr auto kTilingsOfF64 = std::to_array<Tiling>({
    {{128, 128, 0.45, 1}, 2, 4, 4},
    {{64, 64, 0.36, 1.8}, 2, 2, 3},
});

// With scales, a K block's own sums take as many registers again.
constexpr auto kScaledTilings = std::to_array<Tiling>({
    {{128, 128, 0.7, 1}, 4, 2, 3},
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
  define_column_scales(builder, shape, tiling.tile.n / tiling.warps_n);
  builder.define("kWarpsM", tiling.warps_m);
  builder.define("kWarpsN", tiling.warps_n);
  builder.define("kStages", tiling.stages, "K blocks that are on their way into shared memory");
  builder.define("kStagingPitch", tiling.staging_pitch());
  const std::string tile = formatted("{}x{}", tiling.tile.m, tiling.tile.n);
  builder.finish({shape.element_name(), tile}, shape.most_tiles(tiling.tile.m, tiling.tile.n),
                 tiling.shared_bytes(shape.dtype));
  return finish_portable(candidate, shape, tiling.tile, microseconds_per_result, "mma.sync");
}

}  // namespace

Candidates plan_gemm_mma(const Problem& problem, const ProductShape& shape) {
  const Costs& costs = *problem.target.costs;
  const bool is_aligned = has_whole_chunks(problem.program, shape, shape.a, kCopyBytes) &&
                          has_whole_chunks(problem.program, shape, shape.b, kCopyBytes);
  const double k_blocks = static_cast<double>(ceil_div(shape.depth() * size_of(shape.a.dtype), 128)) *
                          (is_aligned ? 1 : costs.unaligned_slowdown);
  Candidates candidates;
  const Int room = problem.target.shared_bytes;
  for (Tiling tiling : shape.dtype == f64  ? std::span<const Tiling>(kTilingsOfF64)
                       : shape.is_scaled() ? std::span<const Tiling>(kScaledTilings)
                                           : kTilings) {
    const int bytes = tiling.shared_bytes(shape.dtype);
    // Each half of a pair has a stage of its own, whose rows must be 128 bytes long.
    const bool has_short_rows =
        shape.second && !is_k_major(shape.b) && tiling.tile.n / 2 * size_of(shape.b.dtype) < 128;
    // A general kernel has the one tile that suits any size.
    if (bytes > room || has_short_rows || (problem.is_general && tiling.tile.m > 64)) continue;
    // An SM needs 8 warps to hide their waits. Where it cannot hold two blocks of 4, they get shallower or
    // larger.
    // sm_100 has the room, but would spill a warp tile of 64x64 there.
    const bool is_large = tiling.stages == 3 && tiling.tile.m == 128;
    if (tiling.warps_m * tiling.warps_n == 4 &&
        (2 * bytes > room || (is_large && problem.target.arch >= 100))) {
      if (tiling.stages > 3) {
        --tiling.stages;
      } else {
        tiling.warps_m *= 2;
        tiling.tile.fewest_tiles = 1;
      }
    }
    if (shape.row_fold != nullptr && tiling.tile.n / tiling.warps_n != kStripWidth) continue;
    candidates.push_back(build(problem, shape, tiling, (k_blocks + 4) / costs.mma_results));
  }
  return candidates;
}

}  // namespace kiln
