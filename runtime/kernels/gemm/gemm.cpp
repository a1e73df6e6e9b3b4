// Gathers the ways to run a matrix product, and ranks them.
#include "runtime/kernels/gemm/gemm.hpp"

#include <cmath>
#include <cstdlib>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/gemm/invariance.hpp"
#include "runtime/kernels/gemm/repack.hpp"

namespace kiln {
namespace {

// Its batches and its M are yet to be set.
ProductShape plain_shape(const Product& product, Formula epilogue) {
  const auto first_of_b = product.scales.begin() + (product.scales.empty() ? 0 : 1);
  return {.n = product.b.layout.shape.end()[-2],
          .k = product.a.layout.shape.back(),
          .a = product.a,
          .b = product.b,
          .epilogue = std::move(epilogue),
          .dtype = product.dtype,
          .precision = product.precision,
          .unit = product.tensor_unit(),
          .segments = product.grouping,
          .second = product.second_b ? std::optional(ProductShape::Second{
                                           product.second_b->buffer,
                                           product.second_b->layout.offset - product.b.layout.offset})
                                     : std::nullopt,
          .decoding = product.decoding ? &*product.decoding : nullptr,
          .scales_of_a = {product.scales.begin(), first_of_b},
          .scales_of_b = {first_of_b, product.scales.end()}};
}

ProductShape general_shape(const Problem& problem, const Product& product, Formula epilogue) {
  ProductShape shape = plain_shape(product, std::move(epilogue));
  const Dims& extents = shape.epilogue.outputs.front().layout.shape;
  problem.collapse(views_in({&shape.epilogue}, {&shape.a, &shape.b}), 0,
                   static_cast<int>(extents.size()) - 2);
  shape.batches.assign(extents.begin(), extents.end() - 2);
  shape.m = extents.end()[-2];
  return shape;
}

ProductShape shape_by_segments(const Product& product, Formula epilogue) {
  const Segments& segments = *product.grouping;
  ProductShape shape = plain_shape(product, std::move(epilogue));
  shape.batches = {std::clamp<Int>(segments.count, 1, segments.rows)};
  shape.m = ceil_div(segments.rows, shape.batches[0]);
  add_axis(views_in({&shape.epilogue}), 0, 1);
  return shape;
}

void add_tile_scheduler(LaunchBuilder& builder, const ProductShape& shape, int height, int width) {
  builder.define_type("Scheduler", formatted("TileScheduler<{}>", shape.batches.size()));
  const Int down = ceil_div(shape.m * shape.parts_of_a(), height);
  const Int across = ceil_div(shape.n * shape.parts_of_b(), width);
  builder.add_tile_scheduler("product.tiles", shape.batches, {down, across},
                             {height / shape.parts_of_a(), width / shape.parts_of_b()}, kRasterRows / height);
}

bool suits_mma(const Target& target, const ProductShape& shape) {
  return target.features.has_mma && shape.unit && shape.unit != Unit::tensor_split && shape.dtype != c128 &&
         shape.can_scale_blocks_of(kBoxRowBytes / 2);
}

// mma.sync has no fp8, transposes no bytes, and widens nothing.
Candidates plan_on_tensor_cores(const Problem& problem, ProductShape shape, Offer offer) {
  const DType dtype = shape.unit == Unit::tensor_int8 ? i8 : shape.dtype;
  Repacker repacker(problem);
  for (View* operand : {&shape.a, &shape.b}) {
    if (operand->dtype == dtype && (dtype != i8 || is_k_major(*operand))) continue;
    if (shape.second && operand == &shape.b) return {};
    *operand = repacker.convert(*operand, dtype, dtype == i8 || is_k_major(*operand));
  }
  if (shape.unit == Unit::tensor_fp8) shape.unit = Unit::tensor_half;
  Candidates candidates = plan_gemm_mma(repacker.rest(), shape);
  if (offer == Offer::all && !candidates.empty()) {
    append(candidates, plan_with_tail(repacker.rest(), shape, plan_gemm_mma));
  }
  return candidates;
}

Candidates plan_portably(const Problem& problem, const ProductShape& shape, Offer offer) {
  const bool is_invariant = problem.program.is_batch_invariant;
  Candidates candidates;
  if (suits_mma(problem.target, shape) && (is_invariant || !problem.is_general)) {
    candidates = plan_on_tensor_cores(problem, shape, problem.is_general ? Offer::best : offer);
    if (is_invariant) return candidates;
  }
  if (!shape.second && shape.row_fold == nullptr) append(candidates, plan_gemm_fma(problem, shape));
  return candidates;
}

}  // namespace

Candidates ranked(Candidates candidates) {
  std::ranges::stable_sort(candidates, {}, &Candidate::microseconds);
  return candidates;
}

ProductShape collapsed_shape(const Problem& problem, const Product& product, Formula epilogue,
                             const Fold* row_fold) {
  ProductShape shape = plain_shape(product, std::move(epilogue));
  shape.row_fold = row_fold;
  const Layout& output = shape.epilogue.outputs.front().layout;
  // Kernels write along N, so an output that lies along M is computed as its transpose.
  if (!shape.second && row_fold == nullptr && product.is_plain() && output.shape.end()[-2] > 1 &&
      output.strides.end()[-2] == 1 && output.strides.back() != 1 &&
      may_swap_operands(problem.program, shape)) {
    std::swap(shape.a, shape.b);
    for (auto* views : {&shape.epilogue.inputs, &shape.epilogue.outputs}) {
      for (View& view : *views) view = transposed(view);
    }
  }
  shape.n = shape.b.layout.shape.end()[-2];
  const Views views = views_in({&shape.epilogue}, {&shape.a, &shape.b});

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

Int ProductShape::tiles(int tile_m, int tile_n) const {
  const Int down = segments ? std::llround(static_cast<double>(batches[0]) * tiles_down(tile_m))
                            : element_count(batches) * ceil_div(m * parts_of_a(), tile_m);
  return down * ceil_div(n * parts_of_b(), tile_n);
}

std::vector<View> ProductShape::parts_of(const View& operand) const {
  std::vector<View> parts = {operand};
  if (second && &operand == (second->is_of_a ? &a : &b)) {
    View& other = parts.emplace_back(operand);
    other.buffer = second->buffer;
    other.layout.offset += second->shift;
  }
  return parts;
}

bool ProductShape::can_scale_blocks_of(Int length) const {
  const auto suits = [&](BlockScales scales) {
    return (scales.block_k % length == 0 || scales.block_k >= k) && fits_32_bits({&scales.values});
  };
  // A kernel loads its first scales before it knows that it needs any.
  if (is_scaled() && (k == 0 || (segments && segments->count == 0))) return false;
  return std::ranges::all_of(scales_of_a, suits) && std::ranges::all_of(scales_of_b, suits);
}

std::string_view ProductShape::element_name() const {
  if (precision == Precision::exact) {
    return name_of(unit == Unit::tensor_fp8 || unit == Unit::tensor_int8 ? a.dtype : dtype);
  }
  return precision == Precision::tf32 ? "tf32" : "split";
}

bool is_k_major(const View& operand) {
  const Layout& layout = operand.layout;
  const Int mn_stride = std::abs(layout.strides.end()[-2]);
  const Int k_stride = std::abs(layout.strides.back());
  return layout.shape.end()[-2] == 1 || k_stride == 1 || (mn_stride != 1 && k_stride <= mn_stride);
}

bool has_whole_chunks(const Program& program, const ProductShape& shape, const View& operand, int bytes) {
  if (shape.is_general || (shape.starts_at_any_row(operand) && !is_k_major(operand))) return false;
  const int axis = operand.layout.rank() - (is_k_major(operand) ? 1 : 2);
  const auto is_aligned = [&](const View& part) { return run_alignment(program, part, axis) >= bytes; };
  return operand.layout.strides[axis] == 1 && std::ranges::all_of(shape.parts_of(operand), is_aligned) &&
         operand.layout.shape[axis] * size_of(operand.dtype) % bytes == 0;
}

void begin_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n,
                   int cluster_size) {
  builder.note_choice("tile_m", tile_m);
  builder.note_choice("tile_n", tile_n);
  builder.define("kBatchRank", std::ssize(shape.batches));
  builder.define("kTileM", tile_m,
                 "large tiles reread less, and small ones share out evenly; estimates decide");
  builder.define("kTileN", tile_n);
  const char* reason = "half of a tile comes from each of two matrices, whose results the epilogue pairs";
  builder.define("kPartsOfA", shape.parts_of_a(), shape.parts_of_a() > 1 ? reason : nullptr);
  builder.define("kPartsOfB", shape.parts_of_b(), shape.parts_of_b() > 1 ? reason : nullptr);
  builder.define("kHasStretches", shape.stretch > 0 ? 1 : 0);
  builder.define_type("ElementA", shape.a.dtype);
  builder.define_type("ElementB", shape.b.dtype);
  builder.define_type("Accumulator", compute_dtype(shape.dtype));
  builder.define("kKMajorA", shape.is_general || is_k_major(shape.a) ? 1 : 0);
  builder.define("kKMajorB", shape.is_general || is_k_major(shape.b) ? 1 : 0);
  (shape.segments ? add_grouped_tile_scheduler : add_tile_scheduler)(builder, shape, tile_m,
                                                                     tile_n * cluster_size);
  builder.add_integer("product.m", shape.segments ? shape.segments->rows : shape.m);
  builder.add_integer("product.n", shape.n);
  builder.add_integer("product.k", shape.k);
  builder.add_integer("product.stretch", shape.stretch);
  builder.define("kIsScaled", shape.is_scaled() ? 1 : 0);
  if (!shape.is_scaled()) builder.add_integer("product.scales", 0);
  for (const auto& [name, parts] : {std::pair("a", &shape.scales_of_a), {"b", &shape.scales_of_b}}) {
    for (int i = 0; const BlockScales& scales : *parts) {
      const std::string field = formatted("product.scales.{}[{}]", name, i++);
      builder.add_tensor(field + ".values", scales.values);
      builder.add_integer(field + ".first", scales.first);
      builder.add_divisor(field + ".block_mn", scales.block_mn);
      builder.add_divisor(field + ".block_k", scales.block_k);
    }
  }
}

bool shares_column_scales(const ProductShape& shape, int columns) {
  return std::ranges::all_of(shape.scales_of_b, [&](const BlockScales& scales) {
    return scales.values.layout.shape[1] == 1 ||
           (scales.block_mn % columns == 0 && scales.first % columns == 0);
  });
}

void define_column_scales(LaunchBuilder& builder, const ProductShape& shape, int columns) {
  if (shape.is_scaled()) {
    builder.define("kColumnsPerScale", shares_column_scales(shape, columns) ? columns : 1);
  }
}

void define_reading_ahead(LaunchBuilder& builder, bool reads_ahead) {
  builder.define(
      "kReadsAhead", reads_ahead ? 1 : 0,
      "whether the weights are declared constant, and so are read while the kernel before still runs");
}

void add_reducing_epilogue(LaunchBuilder& builder, const ProductShape& shape) {
  builder.define_type("Reducer", shape.row_fold->type());
  builder.define_type("Carrier", shape.epilogue.outputs.front().dtype);
  builder.add_formula("product.epilogue.formula", "EpilogueFormula", shape.epilogue, {1, nullptr, ~0U});
}

void add_strided_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n) {
  // A thread of either kernel holds four neighbouring accumulators when it writes.
  const int width = shape.is_general ? 1 : power_of_two_in(shape.n, 4);
  begin_product(builder, shape, tile_m, tile_n);
  builder.define("kWidth", width);
  builder.define("kReducesRows", shape.row_fold != nullptr ? 1 : 0);
  if (shape.row_fold != nullptr) {
    add_reducing_epilogue(builder, shape);
  } else {
    builder.add_formula("product.epilogue.formula", "EpilogueFormula", shape.epilogue, {width});
  }
  builder.add_tensor("product.a", shape.a);
  for (int i = 0; const View& part : shape.parts_of(shape.b)) {
    builder.add_tensor(formatted("product.b[{}]", i++), part);
  }
}

Candidates plan_piece(const Problem& problem, const ProductShape& shape) {
  if (shape.decoding != nullptr) return ranked(plan_packed(problem, shape, Offer::best));
  Candidates candidates;
  if (suits_hopper(problem.target, shape.unit)) candidates = plan_for_hopper(problem, shape, Offer::best);
  return ranked(candidates.empty() ? plan_portably(problem, shape, Offer::best) : std::move(candidates));
}

// Its candidates cover every tile as it is.
Knobs knobs_of(const Product& /*product*/) { return {}; }

Candidates plan_step(const Problem& problem, const Product& product) {
  if (product.decoding && problem.is_general) return {plan_decoded_first(problem, product)};
  if (product.second_b && problem.is_general) return {plan_pair_apart(problem, product)};
  if (problem.program.is_batch_invariant) check_scales(problem, product);
  const Stores stores = stores_of_product(problem);
  Formula epilogue = Formula::of_epilogue(stores, problem.input_order());
  ProductShape shape = product.grouping     ? shape_by_segments(product, std::move(epilogue))
                       : problem.is_general ? general_shape(problem, product, std::move(epilogue))
                                            : collapsed_shape(problem, product, std::move(epilogue));
  shape.is_general = problem.is_general;
  if (needs_wgmma(problem, shape)) return plan_on_wgmma_alone(problem, product, shape);
  const bool is_plain_batch = !problem.is_general && !product.grouping;
  const bool may_reorder = is_plain_batch && !problem.program.is_batch_invariant;
  Candidates candidates;
  if (product.decoding) {
    candidates = plan_packed(problem, shape, Offer::all);
    if (!candidates.empty() && may_reorder) {
      append(candidates, plan_product_in_stretches(problem, product));
    }
    if (is_plain_batch) append(candidates, plan_product_of_few_rows(problem, product));
    candidates.push_back(plan_decoded_first(problem, product));
    return ranked(std::move(candidates));
  }
  if (may_reorder) {
    candidates = plan_product_in_stretches(problem, product);
    append(candidates, plan_complex_product(problem, product));
    append(candidates, plan_product_as_sum(problem, product));
  }
  if (is_plain_batch) append(candidates, plan_product_of_few_rows(problem, product));
  const bool has_wgmma = !problem.is_general && suits_hopper(problem.target, shape.unit);
  if (has_wgmma) append(candidates, plan_for_hopper(problem, shape, Offer::all));
  append(candidates, plan_portably(problem, shape, has_wgmma ? Offer::best : Offer::all));
  if (product.second_b) candidates.push_back(plan_pair_apart(problem, product));
  candidates = ranked(std::move(candidates));
  if (problem.is_general) candidates.front().reason = kGeneralReason;
  return candidates;
}

}  // namespace kiln
