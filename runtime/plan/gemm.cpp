// Picks between the tensor cores and the ordinary ones.
#include "runtime/plan/gemm.hpp"

#include <cstdlib>

#include "runtime/core/dtype.hpp"
#include "runtime/plan/axes.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

ProductShape collapsed_shape(const Step& step, const Product& product) {
  const Dims& extents = step.shape();
  ProductShape shape = {{},
                        0,
                        extents.back(),
                        product.a.layout.shape.back(),
                        product.a,
                        product.b,
                        Formula::of_epilogue(step.stores)};
  const Layout& output = shape.finish.outputs.front().layout;
  const Views views = gather({&shape.finish}, {&shape.a, &shape.b});

  // M is collapsed with the batch axes, so that a batch which shares one B becomes one tall product.
  const int m_axis = output.rank() - 2;
  add_axis({&shape.b}, m_axis, extents[m_axis]);
  int rank = collapse(views, 0, m_axis + 1);
  if (shape.b.layout.strides[rank - 1] != 0) add_axis(views, rank++, 1);
  if (rank == 1) add_axis(views, 0, 1);
  const int batch_rank = output.rank() - 2;
  remove_axes({&shape.b}, batch_rank, batch_rank + 1);

  shape.batches.assign(output.shape.begin(), output.shape.end() - 2);
  shape.m = output.shape[batch_rank];
  return shape;
}

}  // namespace

bool is_k_major(const View& operand) {
  const Layout& layout = operand.layout;
  const Int line_stride = std::abs(layout.strides.end()[-2]);
  const Int k_stride = std::abs(layout.strides.back());
  return layout.shape.end()[-2] == 1 || k_stride == 1 || (line_stride != 1 && k_stride <= line_stride);
}

void describe_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n) {
  // A thread of either kernel holds four neighbouring sums when it writes.
  const int width = power_of_two_in(shape.n, 4);
  builder.define_type("Element", shape.a.dtype);
  builder.define("kBatchRank", std::ssize(shape.batches));
  builder.define("kTileM", tile_m);
  builder.define("kTileN", tile_n);
  builder.define("kKMajorA", is_k_major(shape.a) ? 1 : 0);
  builder.define("kKMajorB", is_k_major(shape.b) ? 1 : 0);
  builder.define("kWidth", width);
  builder.add_space(shape.batches);
  for (const Int extent : {shape.m, shape.n, shape.k}) builder.add_integer(extent);
  builder.add_tensor(shape.a);
  builder.add_tensor(shape.b);
  builder.add_formula("Finish", shape.finish, {width});
}

Candidates plan_product(const Problem& problem, const Product& product) {
  const ProductShape shape = collapsed_shape(problem.step, product);
  Candidates candidates;
  if (problem.target.arch >= 80 && (is_half(product.a.dtype) || product.tf32)) {
    candidates = plan_gemm_mma(problem.program, shape, problem.target);
  }
  std::ranges::move(plan_gemm_fma(problem.program, shape, problem.target), std::back_inserter(candidates));
  return candidates;
}

}  // namespace kiln
