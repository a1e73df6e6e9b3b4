// Gathers the ways to run a matrix product, and ranks them.
#include "runtime/plan/gemm.hpp"

#include <cmath>
#include <cstdlib>

#include "runtime/core/dtype.hpp"
#include "runtime/core/formatted.hpp"
#include "runtime/plan/repack.hpp"

namespace kiln {
namespace {

// Its batches and its M are yet to be set.
ProductShape plain_shape(const Problem& problem, const Product& product) {
  return {.n = problem.step.shape().back(),
          .k = product.a.layout.shape.back(),
          .a = product.a,
          .b = product.b,
          .finish = Formula::of_epilogue(problem.step.stores, problem.input_order()),
          .precision = product.precision,
          .segments = product.segments,
          .is_general = problem.is_general};
}

ProductShape general_shape(const Problem& problem, const Product& product) {
  ProductShape shape = plain_shape(problem, product);
  const Dims& extents = shape.finish.outputs.front().layout.shape;
  problem.collapse(views_in({&shape.finish}, {&shape.a, &shape.b}), 0, static_cast<int>(extents.size()) - 2);
  shape.batches.assign(extents.begin(), extents.end() - 2);
  shape.m = extents.end()[-2];
  return shape;
}

ProductShape collapsed_shape(const Problem& problem, const Product& product) {
  ProductShape shape = plain_shape(problem, product);
  const Layout& output = shape.finish.outputs.front().layout;
  // Kernels write along N, so an output that lies along M is computed as its transpose.
  if (output.shape.end()[-2] > 1 && output.strides.end()[-2] == 1 && output.strides.back() != 1) {
    std::swap(shape.a, shape.b);
    for (auto* views : {&shape.finish.inputs, &shape.finish.outputs}) {
      for (View& view : *views) view = transposed(view);
    }
  }
  shape.n = output.shape.back();
  const Views views = views_in({&shape.finish}, {&shape.a, &shape.b});

  // M is collapsed with the batch axes, so that a batch which shares one B becomes one tall product.
  const int m_axis = output.rank() - 2;
  add_axis({&shape.b}, m_axis, output.shape[m_axis]);
  int rank = collapse(views, 0, m_axis + 1);
  if (shape.b.layout.strides[rank - 1] != 0) add_axis(views, rank++, 1);
  if (rank == 1) add_axis(views, 0, 1);
  const int batch_rank = output.rank() - 2;
  remove_axes({&shape.b}, batch_rank, batch_rank + 1);

  shape.batches.assign(output.shape.begin(), output.shape.end() - 2);
  shape.m = output.shape[batch_rank];
  return shape;
}

ProductShape shape_by_segments(const Problem& problem, const Product& product) {
  const Segments& segments = *product.segments;
  ProductShape shape = plain_shape(problem, product);
  shape.batches = {std::clamp<Int>(segments.count, 1, segments.rows)};
  shape.m = ceil_div(segments.rows, shape.batches[0]);
  add_axis(views_in({&shape.finish}), 0, 1);
  return shape;
}

void add_tile_order(LaunchBuilder& builder, const ProductShape& shape, int height, int width) {
  builder.define_type("Order", formatted("TileOrder<{}>", shape.batches.size()));
  const Int down = ceil_div(shape.m, height);
  const Int across = ceil_div(shape.n, width);
  const Int band_height = ceil_div(down, ceil_div(down, kBandRows / height));
  builder.add_space(shape.batches);
  for (const Int value : Dims{shape.tiles(height, width), height, width, down, across}) {
    builder.add_integer(value);
  }
  for (const Int value : {down * across, band_height * across, band_height, ((down - 1) % band_height) + 1}) {
    builder.add_divisor(value);
  }
}

bool suits_hopper(const Target& target, const Product& product) {
  return target.has_wgmma() &&
         (is_half(product.a.dtype) || is_fp8(product.a.dtype) || product.precision != Precision::exact);
}

Int tile_count(const Dims& shape, int side) {
  const Int m = shape.end()[-2];
  const Int n = shape.back();
  return element_count(shape) / m / n * ceil_div(m, side) * ceil_div(n, side);
}

void append(Choices& choices, Choices more) { std::ranges::move(more, std::back_inserter(choices)); }

Choices plan_in_parts(const Problem& problem, const Product& product) {
  constexpr Int kLargestEvenCluster = 4;
  const Dims& shape = problem.step.shape();
  const Int sms = problem.target.nominal_sms;
  const bool is_for_hopper = suits_hopper(problem.target, product);
  Choices choices;
  // A tile for each SM. Clusters share out K in one launch, but large ones cannot fill the card.
  if (const Int parts = sms / tile_count(shape, 128); is_for_hopper && parts > kLargestEvenCluster) {
    choices = plan_product_in_parts(problem, product, parts);
  }
  // A few small tiles for each. Where a split would spend its time on making pieces, these are faster.
  if (!is_for_hopper || product.precision == Precision::split) {
    append(choices, plan_product_in_parts(
                        problem, {product.a, product.b, is_for_hopper ? Precision::exact : product.precision},
                        8 * sms / tile_count(shape, 64)));
  }
  return choices;
}

Choices plan_portably(const Problem& problem, ProductShape shape) {
  Repacker repacker(problem);
  if (is_fp8(shape.a.dtype)) {
    for (View* operand : {&shape.a, &shape.b}) *operand = repacker.widen(*operand);
  }
  Choices choices;
  if (!problem.is_general && problem.target.arch >= 80 &&
      (is_half(shape.a.dtype) || shape.precision == Precision::tf32)) {
    choices = plan_gemm_mma(problem, shape);
  }
  append(choices, plan_gemm_fma(problem, shape));
  return repacker.before(std::move(choices));
}

}  // namespace

Int ProductShape::tiles(int tile_m, int tile_n) const {
  const Int down = segments ? std::llround(static_cast<double>(batches[0]) * tiles_down(tile_m))
                            : element_count(batches) * ceil_div(m, tile_m);
  return down * ceil_div(n, tile_n);
}

std::string_view ProductShape::element_name() const {
  if (precision == Precision::exact) return name_of(a.dtype);
  return precision == Precision::tf32 ? "tf32" : "split";
}

View transposed(const View& view) {
  return relaid(view, [](Layout layout) {
    std::swap(layout.shape.end()[-2], layout.shape.back());
    std::swap(layout.strides.end()[-2], layout.strides.back());
    return layout;
  });
}

bool is_k_major(const View& operand) {
  const Layout& layout = operand.layout;
  const Int line_stride = std::abs(layout.strides.end()[-2]);
  const Int k_stride = std::abs(layout.strides.back());
  return layout.shape.end()[-2] == 1 || k_stride == 1 || (line_stride != 1 && k_stride <= line_stride);
}

bool has_whole_chunks(const Program& program, const ProductShape& shape, const View& operand, int bytes) {
  if (shape.is_general || (shape.starts_at_any_line(operand) && !is_k_major(operand))) return false;
  const int axis = operand.layout.rank() - (is_k_major(operand) ? 1 : 2);
  return operand.layout.strides[axis] == 1 && run_alignment(program, operand, axis) >= bytes &&
         operand.layout.shape[axis] * size_of(operand.dtype) % bytes == 0;
}

void begin_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n, int abreast) {
  builder.define("kBatchRank", std::ssize(shape.batches));
  builder.define("kTileM", tile_m,
                 "large tiles reread less, and small ones share out evenly; estimates decide");
  builder.define("kTileN", tile_n);
  builder.define("kKMajorA", shape.is_general || is_k_major(shape.a) ? 1 : 0);
  builder.define("kKMajorB", shape.is_general || is_k_major(shape.b) ? 1 : 0);
  (shape.segments ? add_segment_order : add_tile_order)(builder, shape, tile_m, tile_n * abreast);
  for (const Int extent : {shape.segments ? shape.segments->rows : shape.m, shape.n, shape.k}) {
    builder.add_integer(extent);
  }
}

void add_strided_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n) {
  // A thread of either kernel holds four neighbouring sums when it writes.
  const int width = shape.is_general ? 1 : power_of_two_in(shape.n, 4);
  builder.define_type("Element", shape.a.dtype);
  begin_product(builder, shape, tile_m, tile_n);
  builder.define("kWidth", width);
  builder.add_formula("Finish", shape.finish, {width});
  builder.add_tensor(shape.a);
  builder.add_tensor(shape.b);
}

Choice plan_parts(const Problem& problem, const Product& product) {
  const ProductShape shape = collapsed_shape(problem, product);
  Choices choices;
  if (suits_hopper(problem.target, product)) choices = plan_for_hopper(problem, shape, Tiles::one_shape);
  if (choices.empty()) choices = plan_portably(problem, shape);
  return std::move(*std::ranges::min_element(choices, {}, &Choice::microseconds));
}

Candidates plan_product(const Problem& problem, const Product& product) {
  const auto shape_of = problem.is_general ? general_shape : collapsed_shape;
  const ProductShape shape = (product.segments ? shape_by_segments : shape_of)(problem, product);
  Choices choices;
  if (!problem.is_general && !product.segments) {
    choices = plan_in_parts(problem, product);
    append(choices, plan_product_as_sum(problem, product));
  }
  if (!problem.is_general && suits_hopper(problem.target, product)) {
    append(choices, plan_for_hopper(problem, shape, Tiles::any));
  }
  append(choices, plan_portably(problem, shape));
  if (product.segments) {
    for (Choice& choice : choices) list_bands_first(problem, *product.segments, choice);
  }

  std::ranges::stable_sort(choices, {}, &Choice::microseconds);
  Candidates candidates;
  for (Choice& choice : choices) candidates.push_back(std::move(choice.candidate));
  if (problem.is_general) candidates.front().reason = kGeneralReason;
  return candidates;
}

}  // namespace kiln
