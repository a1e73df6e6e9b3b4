#include <array>

#include "runtime/core/dtype.hpp"
#include "runtime/core/formatted.hpp"
#include "runtime/plan/estimates.hpp"

namespace kiln {
namespace {

constexpr int kPatch = 4;

struct Tiling {
  PortableTile tile;
  int threads, seats_across;
  int depth;
  int blocks_per_sm;
};

// 16x8 sums a thread read the least shared memory per product that the registers allow.
constexpr auto kTilingsOfF32 = std::to_array<Tiling>({
    {{128, 128, 1.0, 1.4}, 128, 16, 8, 2},
    {{32, 128, 0.7, 1.9}, 128, 16, 16, 0},
    {{128, 32, 0.7, 1.9}, 128, 8, 16, 0},
});

constexpr Tiling kTilingOfAnyDtype = {{64, 64, 0.8, 2.3}, 128, 16, 16, 0};

Launch build(const Problem& problem, const ProductShape& shape, const Tiling& tiling) {
  const DType dtype = shape.a.dtype;
  LaunchBuilder builder(problem, "gemm_fma", tiling.threads);
  const auto load_width = [&](const View& operand) {
    const int patch_bytes = kPatch * size_of(dtype);
    if (patch_bytes > kWidestAccess) return 1;
    if (has_whole_chunks(problem.program, shape, operand, patch_bytes)) return kPatch;
    builder.note_access(as_rows(operand), size_of(dtype), patch_bytes);
    return 1;
  };
  builder.set_blocks_per_sm(tiling.blocks_per_sm);
  add_strided_product(builder, shape, tiling.tile.m, tiling.tile.n);
  builder.define_type("Sum", compute_dtype(dtype));
  builder.define("kDepth", tiling.depth);
  builder.define("kSeatsAcross", tiling.seats_across);
  builder.define("kLoadWidthA", load_width(shape.a));
  builder.define("kLoadWidthB", load_width(shape.b));
  const int stage_size = tiling.depth * (tiling.tile.m + tiling.tile.n + (2 * kPatch));
  const std::string tile = formatted("{}x{}", tiling.tile.m, tiling.tile.n);
  return builder.finish({name_of(dtype), tile}, shape.most_tiles(tiling.tile.m, tiling.tile.n),
                        2 * stage_size * size_of(compute_dtype(dtype)));
}

Choice choice_for(const Problem& problem, const ProductShape& shape, const Tiling& tiling) {
  constexpr double kProductsPerMicrosecond = 185e3;
  constexpr Int kOverheadInK = 32;
  return portable_choice(shape, tiling.tile,
                         static_cast<double>(shape.k + kOverheadInK) / kProductsPerMicrosecond,
                         problem.target.nominal_sms, "ordinary cores", build(problem, shape, tiling));
}

}  // namespace

Choices plan_gemm_fma(const Problem& problem, const ProductShape& shape) {
  Choices choices;
  // Other dtypes are too wide for the registers, or go to the tensor cores.
  if (!problem.is_general && (shape.a.dtype == f32 || (is_half(shape.a.dtype) && problem.target.arch < 80))) {
    const auto side_for = [](Int extent, Int other) {
      return extent <= 32 ? 32 : extent > 64 || other <= 32 ? 128 : 0;
    };
    for (const Tiling& tiling : kTilingsOfF32) {
      if (tiling.tile.m == side_for(shape.m, shape.n) && tiling.tile.n == side_for(shape.n, shape.m)) {
        choices.push_back(choice_for(problem, shape, tiling));
      }
    }
  }
  // Half the depth keeps c128 within the shared memory of sm_75.
  Tiling usual = kTilingOfAnyDtype;
  if (shape.a.dtype == c128) usual.depth /= 2;
  choices.push_back(choice_for(problem, shape, usual));
  return choices;
}

}  // namespace kiln
