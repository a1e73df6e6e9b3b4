// What the planners of gemm_wgmma and gemm_split_k share: gemm/pipeline.cuh. Their operands are indexed by
// (batch axes, piece, m or n, k), and fit tensor maps.
#pragma once

#include "runtime/core/dtype.hpp"
#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {

/// Whether the matrices along the last batch axis have one A.
inline bool batch_shares_a(const ProductShape& shape) {
  return !shape.segments && shape.stretch == 0 && shape.batches.back() > 1 &&
         shape.a.layout.strides[shape.batches.size() - 1] == 0;
}

struct Pipeline {
  int tile_m, tile_n;
  int consumers = 1;     ///< 2 where they ping-pong.
  int cluster_size = 1;  ///< 2 where blocks work in pairs.
  int stages = 0;
  int producers = 1;  ///< Threads, which take turns at the K blocks.

  /// In each consumer.
  int warpgroups() const { return tile_m > 64 && consumers == 1 ? 2 : 1; }
  int consumer_warps() const { return 4 * warpgroups() * consumers; }
  int accumulators_per_thread() const { return tile_m * tile_n / 128 / warpgroups(); }

  /// With its two barriers.
  int stage_bytes() const { return ((tile_m + tile_n) * kBoxRowBytes) + 16; }

  int columns_per_scale(const ProductShape& shape) const { return tile_n / shape.parts_of_b(); }

  /// Each half of a pair must fill whole boxes: of 64 if it is MN-major, and else of 8 rows. Only a narrow
  /// tile has the registers for a scale of each column.
  bool suits(const ProductShape& shape) const {
    return (tile_n <= 64 || shares_column_scales(shape, columns_per_scale(shape))) &&
           tile_m / shape.parts_of_a() % (is_k_major(shape.a) ? 8 : 64) == 0 &&
           tile_n / shape.parts_of_b() % (is_k_major(shape.b) ? 8 : 64) == 0;
  }

  /// Whether a pair has the same tile of two matrices of a batch, and not two tiles side by side. It does
  /// where they share A, as the heads of a projection do, and a row of tiles would leave one block idle.
  bool pairs_matrices(const ProductShape& shape) const {
    return cluster_size == 2 && batch_shares_a(shape) && shape.batches.back() % 2 == 0 &&
           ceil_div(shape.n * shape.parts_of_b(), tile_n) % 2 == 1;
  }

  /// How many tiles of a matrix a cluster has, side by side.
  int tiles_abreast(const ProductShape& shape) const { return pairs_matrices(shape) ? 1 : cluster_size; }

  Int tiles(const ProductShape& shape) const {
    return shape.tiles(tile_m, tile_n * tiles_abreast(shape)) * tiles_abreast(shape);
  }

  std::string text() const;
};

/// Whether accumulators leave the tensor cores after each K block, which takes another set of registers.
inline bool promotes(const ProductShape& shape) {
  return shape.unit == Unit::tensor_fp8 || shape.precision == Precision::split;
}

/// In bytes, between the rows that TMA fetches.
inline Int pitch_of(const View& operand) {
  return as_rows(operand).layout.strides.end()[-2] * size_of(operand.dtype);
}

/// Whether some rows of a box lie across two cache lines.
inline bool straddles_lines(const View& operand) { return pitch_of(operand) % kCacheLine != 0; }

/// A K block fills one stage.
inline Int k_block_count(const ProductShape& shape) {
  return ceil_div(shape.depth() * size_of(shape.a.dtype), kBoxRowBytes);
}

/// How many chunks of `width` a thread takes through the epilogue at once, up to `most`.
int epilogue_unroll(const ProductShape& shape, int width, int most);

/// Adds a `MainloopParameters`, and the constants of the pipeline.
void add_mainloop(LaunchBuilder& builder, const ProductShape& shape, const Pipeline& pipeline,
                  int shared_bytes);

// For kernels whose clusters share out K.

/// Larger clusters are placed so badly that they are slower.
constexpr int kMostSplits = 6;

/// Of a row of staged accumulators. It spreads a warp's transposing stores over the banks.
constexpr int kStagingPadding = 4;

/// Whether all the clusters do, on a card that has `slots` for blocks.
bool runs_at_once(Int tiles, int splits, Int slots);

/// Adds the constants and the formula of a `ClusterEpilogue`, whose rows have `n` results.
void add_cluster_epilogue(LaunchBuilder& builder, const ProductShape& shape, int accumulators_per_thread,
                          Int n);

Candidates plan_gemm_wgmma(const Problem& problem, const ProductShape& shape, Offer offer);
Candidates plan_gemm_split_k(const Problem& problem, const ProductShape& shape, Offer offer);

}  // namespace kiln
