#include <array>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

constexpr int kPatch = 4;

struct Tiling {
  PortableTile tile;
  int threads, threads_across;
  int block_k;
  int blocks_per_sm;
};

// 16x8 accumulators a thread read the least shared memory per product that the registers allow.
constexpr auto kTilingsOfF32 = std::to_array<Tiling>({
    {{128, 128, 1.0, 1.4}, 128, 16, 8, 2},
    {{32, 128, 0.7, 1.9}, 128, 16, 16, 0},
    {{128, 32, 0.7, 1.9}, 128, 8, 16, 0},
});

constexpr Tiling kTilingOfAnyDtype = {{64, 64, 0.8, 2.3}, 128, 16, 16, 0};

// Adds the fields of a `GemmFma`, and returns its shared bytes.
int add_fma_tiles(LaunchBuilder& builder, const ProductShape& shape, const Tiling& tiling) {
  const Problem& problem = builder.candidate().problem();
  const auto load_width = [&](const View& operand) {
    const int patch_bytes = kPatch * size_of(operand.dtype);
    if (patch_bytes > kWidestAccess) return 1;
    if (has_whole_chunks(problem.program, shape, operand, patch_bytes)) return kPatch;
    builder.note_access(as_rows(operand), size_of(operand.dtype), patch_bytes);
    return 1;
  };
  builder.set_blocks_per_sm(tiling.blocks_per_sm);
  add_strided_product(builder, shape, tiling.tile.m, tiling.tile.n);
  builder.define("kBlockK", tiling.block_k);
  builder.define("kThreadsAcross", tiling.threads_across);
  builder.define("kLoadWidthA", load_width(shape.a));
  builder.define("kLoadWidthB", load_width(shape.b));
  return 2 * tiling.block_k * (tiling.tile.m + tiling.tile.n + (2 * kPatch)) *
         size_of(compute_dtype(shape.dtype));
}

// Of a term, beside one in f32. Measured on an H100.
double slowdown_of(DType dtype) {
  constexpr double kOfDoubles = 2.3;
  constexpr double kOfComplex = 3.1;
  return (dtype == f64 || dtype == c128 ? kOfDoubles : 1) *
         (kind_of(dtype) == Kind::complex ? kOfComplex : 1);
}

Candidate build(const Problem& problem, const ProductShape& shape, const Tiling& tiling) {
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_fma", tiling.threads);
  const int shared_bytes = add_fma_tiles(builder, shape, tiling);
  const std::string tile = formatted("{}x{}", tiling.tile.m, tiling.tile.n);
  builder.finish({name_of(shape.dtype), tile}, shape.most_tiles(tiling.tile.m, tiling.tile.n), shared_bytes);
  constexpr Int kOverheadInK = 32;
  return finish_portable(candidate, shape, tiling.tile,
                         static_cast<double>(shape.depth() + kOverheadInK) * slowdown_of(shape.dtype) /
                             problem.target.costs->fma_terms,
                         "ordinary cores");
}

}  // namespace

Candidates plan_gemm_fma(const Problem& problem, const ProductShape& shape) {
  Candidates candidates;
  // Other dtypes are too wide for the registers, or go to the tensor cores.
  if (!problem.is_general &&
      (shape.dtype == f32 || (is_half(shape.dtype) && !problem.target.features.has_mma))) {
    const auto side_for = [](Int extent, Int other) {
      return extent <= 32 ? 32 : extent > 64 || other <= 32 ? 128 : 0;
    };
    for (const Tiling& tiling : kTilingsOfF32) {
      if (tiling.tile.m == side_for(shape.m, shape.n) && tiling.tile.n == side_for(shape.n, shape.m)) {
        candidates.push_back(build(problem, shape, tiling));
      }
    }
  }
  // Half the K block keeps c128 within the shared memory of sm_75, and leaves c64 the registers for three
  // blocks.
  Tiling usual = kTilingOfAnyDtype;
  if (kind_of(shape.dtype) == Kind::complex) usual.block_k /= 2;
  if (shape.dtype == c64) usual.blocks_per_sm = 3;
  candidates.push_back(build(problem, shape, usual));
  return candidates;
}

Candidate plan_gemm_fold(const Problem& problem, const ProductShape& shape, const Fold& fold,
                         const Formula& term) {
  Tiling tiling = kTilingOfAnyDtype;
  // The term is unrolled for each accumulator and each index of the K block.
  if (term.work > 2 || shape.k <= tiling.block_k / 2) tiling.block_k /= 2;
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_fold", tiling.threads);
  const int shared_bytes = add_fma_tiles(builder, shape, tiling);
  builder.define_type("Reducer", fold.type());
  builder.add_formula("term", "Term", term, {1});
  builder.finish({fold.reducer, name_of(shape.a.dtype)}, shape.most_tiles(tiling.tile.m, tiling.tile.n),
                 shared_bytes);
  return candidate.finish(
      "two tensors broadcast against each other, so tiles of them are shared as in a product");
}

}  // namespace kiln
