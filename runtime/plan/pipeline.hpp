// What the planners of gemm_wgmma and gemm_split_k share: hopper/pipeline.cuh. Their operands are indexed by
// (batch axes, piece, line, k), and fit tensor maps.
#pragma once

#include "runtime/core/dtype.hpp"
#include "runtime/plan/gemm.hpp"

namespace kiln {

struct Pipeline {
  int tile_m, tile_n;
  int teams = 1;
  int abreast = 1;  ///< 2 where blocks work in pairs.
  int stages = 0;

  /// Of consumers, in a team.
  int groups() const { return tile_m > 64 && teams == 1 ? 2 : 1; }
  int consumer_warps() const { return 4 * groups() * teams; }
  int sums_per_thread() const { return tile_m * tile_n / 128 / groups(); }

  /// With its two barriers.
  int stage_bytes() const { return ((tile_m + tile_n) * kBoxRowBytes) + 16; }

  Int tiles(const ProductShape& shape) const { return shape.tiles(tile_m, tile_n * abreast) * abreast; }

  std::string text() const;
};

/// Whether sums leave the tensor cores after each step, which takes another set of registers.
inline bool promotes(const ProductShape& shape) {
  return is_fp8(shape.a.dtype) || shape.precision == Precision::split;
}

/// A step takes one stage.
inline Int step_count(const ProductShape& shape) {
  return ceil_div(shape.k * size_of(shape.a.dtype), kBoxRowBytes);
}

/// How many chunks of `width` a thread takes through the epilogue at once, up to `most`.
int epilogue_unroll(const ProductShape& shape, int width, int most);

/// Adds a `Feed`, and the constants of the pipeline.
void add_feed(LaunchBuilder& builder, const ProductShape& shape, const Pipeline& pipeline, int shared_bytes);

Choices plan_gemm_wgmma(const Problem& problem, const ProductShape& shape, Tiles tiles);
Choices plan_gemm_split_k(const Problem& problem, const ProductShape& shape);

}  // namespace kiln
