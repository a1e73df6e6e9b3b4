#include <array>

#include "runtime/core/formatted.hpp"
#include "runtime/plan/estimates.hpp"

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

Launch build(const Problem& problem, const ProductShape& shape, const Tiling& tiling) {
  LaunchBuilder builder(problem, "gemm_mma", tiling.warps_m * tiling.warps_n * 32);
  // Left to itself, the compiler may spill the sums in order to fit more blocks.
  builder.set_blocks_per_sm(1);
  add_strided_product(builder, shape, tiling.tile.m, tiling.tile.n);
  for (const auto& [name, operand] : {std::pair("kAlignedA", &shape.a), {"kAlignedB", &shape.b}}) {
    const bool is_aligned = has_whole_chunks(problem.program, shape, *operand, kCopyBytes);
    builder.define(name, is_aligned ? 1 : 0);
    if (!is_aligned) builder.note_access(as_rows(*operand), size_of(operand->dtype), kCopyBytes);
  }
  builder.define("kWarpsM", tiling.warps_m);
  builder.define("kWarpsN", tiling.warps_n);
  builder.define("kStages", tiling.stages, "steps of K that are on their way into shared memory");
  builder.define("kStagingPitch", tiling.staging_pitch());
  const std::string tile = formatted("{}x{}", tiling.tile.m, tiling.tile.n);
  return builder.finish({shape.element_name(), tile}, shape.most_tiles(tiling.tile.m, tiling.tile.n),
                        tiling.shared_bytes());
}

}  // namespace

Choices plan_gemm_mma(const Problem& problem, const ProductShape& shape) {
  // For each 128 bytes of K. Elements that are fetched one by one wait for memory at every step.
  constexpr double kSumsPerMicrosecond = 27000;
  constexpr double kUnalignedSlowdown = 12;
  const bool is_aligned = has_whole_chunks(problem.program, shape, shape.a, kCopyBytes) &&
                          has_whole_chunks(problem.program, shape, shape.b, kCopyBytes);
  const double steps = static_cast<double>(ceil_div(shape.k * size_of(shape.a.dtype), 128)) *
                       (is_aligned ? 1 : kUnalignedSlowdown);
  Choices choices;
  for (const Tiling& tiling : kTilings) {
    if (tiling.shared_bytes() > problem.target.shared_bytes) continue;
    choices.push_back(portable_choice(shape, tiling.tile, (steps + 4) / kSumsPerMicrosecond,
                                      problem.target.nominal_sms, "mma.sync", build(problem, shape, tiling)));
  }
  return choices;
}

}  // namespace kiln
