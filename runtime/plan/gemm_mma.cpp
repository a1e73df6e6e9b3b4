#include <fmt/format.h>

#include <array>

#include "runtime/plan/axes.hpp"
#include "runtime/plan/gemm.hpp"

namespace kiln {
namespace {

struct Tiling {
  int tile_m, tile_n;
  int warps_m, warps_n;
  int stages;
  double speed;  ///< On a full GPU, relative to the fastest.

  // 8 floats of padding put the rows that a warp stores at once in different banks.
  int staging_pitch() const { return tile_n + 8; }
  int shared_bytes() const {
    return std::max(stages * (tile_m + tile_n) * 128, tile_m * staging_pitch() * 4);
  }
};

// A warp tile of 64x64 reads the least shared memory per product that the register file allows.
constexpr auto kTilings = std::to_array<Tiling>({
    {128, 256, 2, 4, 3, 1.0},
    {128, 128, 2, 2, 3, 0.95},
    {64, 64, 2, 2, 4, 0.5},
});

// cp.async moves 16 aligned bytes.
bool is_aligned(const Program& program, const View& operand) {
  const int axis = operand.layout.rank() - (is_k_major(operand) ? 1 : 2);
  return operand.layout.strides[axis] == 1 && run_alignment(program, operand, axis) == 16 &&
         operand.layout.shape[axis] * size_of(operand.dtype) % 16 == 0;
}

Launch build(const Program& program, const ProductShape& shape, const Tiling& tiling) {
  LaunchBuilder builder(program, "gemm_mma", tiling.warps_m * tiling.warps_n * 32);
  describe_product(builder, shape, tiling.tile_m, tiling.tile_n);
  builder.define("kAlignedA", is_aligned(program, shape.a) ? 1 : 0);
  builder.define("kAlignedB", is_aligned(program, shape.b) ? 1 : 0);
  builder.define("kWarpsM", tiling.warps_m);
  builder.define("kWarpsN", tiling.warps_n);
  builder.define("kStages", tiling.stages);
  builder.define("kStagingPitch", tiling.staging_pitch());
  const std::string tile = fmt::format("{}x{}", tiling.tile_m, tiling.tile_n);
  return builder.finish({shape.a.dtype == f32 ? "tf32" : name_of(shape.a.dtype), tile},
                        shape.tiles(tiling.tile_m, tiling.tile_n), tiling.shared_bytes());
}

}  // namespace

Candidates plan_gemm_mma(const Program& program, const ProductShape& shape, const Target& target) {
  const auto tiles_per_sm = [&](const Tiling& tiling) {
    return ceil_div(shape.tiles(tiling.tile_m, tiling.tile_n), target.nominal_sms);
  };
  auto tilings = kTilings;
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& tiling) {
    return static_cast<double>(tiles_per_sm(tiling)) * tiling.tile_m * tiling.tile_n / tiling.speed;
  });
  Candidates candidates;
  for (const Tiling& tiling : tilings) {
    if (tiling.shared_bytes() > target.shared_bytes) continue;
    candidates.push_back({fmt::format("tensor cores, where tiles of {}x{} give the busiest SM {} of them",
                                      tiling.tile_m, tiling.tile_n, tiles_per_sm(tiling)),
                          {build(program, shape, tiling)}});
  }
  return candidates;
}

}  // namespace kiln
