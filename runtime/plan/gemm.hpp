// What the two matrix product planners share.
#pragma once

#include "runtime/plan/launch_builder.hpp"

namespace kiln {

/// A product with its batch axes collapsed, indexed as in prelude/product.cuh.
struct ProductShape {
  Dims batches;
  Int m, n, k;
  View a;
  View b;
  Formula finish;

  Int tiles(int tile_m, int tile_n) const {
    return element_count(batches) * ceil_div(m, tile_m) * ceil_div(n, tile_n);
  }
};

/// Whether neighbours in memory are neighbours along K.
bool is_k_major(const View& operand);

/// Adds the `Product` field and the constants that it reads.
void describe_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n);

Candidates plan_gemm_mma(const Program& program, const ProductShape& shape, const Target& target);
Candidates plan_gemm_fma(const Program& program, const ProductShape& shape, const Target& target);

}  // namespace kiln
