// A product of few rows with its prologue, in one launch or in two.
#include <numeric>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/gemm/invariance.hpp"
#include "runtime/kernels/reduction/fixed_order.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 2;
constexpr int kChunk = 8;
constexpr int kMostStaticSharedBytes = 6 * 1024;

// Of the prologue's inputs, in each thread. Two batches of B take as many again.
constexpr int kMostHeldBytes = 128;

// Collapses the axes before the last, and returns their extents.
Dims collapsed_rows(const Views& views) {
  const Layout& layout = views.front()->layout;
  if (layout.rank() == 1) add_axis(views, 0, 1);
  const int rank = collapse(views, 0, layout.rank() - 1);
  return {layout.shape.begin(), layout.shape.begin() + rank};
}

// The result's axes that count A's rows, and those that count B's.
struct Axes {
  Dims rows, columns;
};

// Puts the epilogue's axes in that order, leaves B with its own and K, and collapses each set.
Axes arrange(const Product& product, Formula& epilogue, std::vector<View>& parts) {
  const Dims a = ProductWithPrologue::distinct_a(product).layout.shape;
  const auto rank = static_cast<int>(a.size());
  const Views views = views_in({&epilogue});
  const Dims& shape = views.front()->layout.shape;
  Views all = views;
  for (View& part : parts) {
    add_axis({&part}, rank - 2, shape[rank - 2]);
    all.push_back(&part);
  }
  add_axis(views, rank, 1);  // For K.
  Dims order(rank + 1);
  std::iota(order.begin(), order.end(), 0);
  const auto counts_rows = [&](Int axis) { return axis == rank - 2 || (axis < rank - 2 && a[axis] > 1); };
  const auto first_column =
      static_cast<int>(std::ranges::stable_partition(order, counts_rows).begin() - order.begin());
  reorder(all, order);
  const int column_rank = collapse(all, first_column, rank);
  const int row_rank = collapse(all, 0, first_column);
  for (View& part : parts) remove_axes({&part}, 0, row_rank);
  remove_axes(views, row_rank + column_rank, row_rank + column_rank + 1);
  return {{shape.begin(), shape.begin() + row_rank}, {shape.begin() + row_rank, shape.end()}};
}

// Returns its bytes of shared memory.
int add_prologue(LaunchBuilder& builder, Formula& formula, int passes, Int lanes, Int chunks) {
  const Dims rows = collapsed_rows(views_in({&formula}));
  const Int k = formula.outputs.front().layout.shape.back();
  const Int pitch = round_up(k / kChunk, 8) + 4;
  builder.define("kPrologueRank", std::ssize(rows));
  builder.define("kPrologueChunks", chunks);
  builder.define("kPasses", passes);
  builder.add_space("prologue.rows", rows);
  builder.add_integer("prologue.k", k);
  builder.add_integer("prologue.pitch", pitch);
  builder.add_integer("prologue.lane_bits", bits_below(lanes));
  builder.add_formula("prologue.formula", "PrologueFormula", formula,
                      [&](const std::string& field, const View& view) {
                        if (&view != formula.outputs.data()) {
                          return builder.add_operand(field, view, {kChunk});
                        }
                        builder.add_integer(field, 0);
                        return std::string("Staged");
                      });
  return static_cast<int>(product_of(rows) * pitch * kWidestAccess);
}

std::optional<Candidate> in_one_launch(const Problem& problem, const ProductWithPrologue& fused) {
  const Product& product = fused.product;
  std::vector<View> parts = {product.b};
  if (product.second_b) parts.push_back(*product.second_b);
  const View staged = {kScratchBuffer, product.dtype, contiguous_layout(fused.rows.shape)};
  Formula prologue = Formula::of_rows(fused.rows, {{fused.value, staged}}, Formula::Holding::all);
  const Stores stores = stores_of_product(problem);
  Formula epilogue = Formula::of_epilogue(stores, problem.input_order());
  const Axes axes = arrange(product, epilogue, parts);
  const Int n = element_count(axes.columns);
  const auto is_aligned = [&](const View& part) {
    return run_alignment(problem.program, part, part.layout.rank() - 1) == kWidestAccess;
  };
  const Int k = fused.rows.shape.back();
  const Int most_lanes = kThreads / ceil_power_of_two(element_count(fused.rows.shape) / k);
  const std::optional<FixedOrder> order = FixedOrder::of(problem, fused.rows);
  const Int lanes = order ? order->mapping.lanes : most_lanes;
  const Int chunks = ceil_power_of_two(ceil_div(k, lanes * kChunk));
  const bool is_in_order = problem.program.is_batch_invariant;
  if (lanes > most_lanes || chunks * chunk_bytes_of(prologue.inputs, kChunk) > kMostHeldBytes ||
      problem.is_general || !problem.target.features.has_mma || !std::ranges::all_of(parts, is_aligned) ||
      n >= Int{1} << 30 || !fits_32_bits(views_in({&prologue})) ||
      !fits_32_bits(views_in({&epilogue}, {&parts.front(), &parts.back()}))) {
    return std::nullopt;
  }
  const Int tiles = ceil_div(n * std::ssize(parts), 16);
  const Int blocks = std::min(tiles, Int{kBlocksPerSm} * problem.target.nominal_sms);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_few_rows", kThreads);
  builder.set_blocks_per_sm(kBlocksPerSm);
  builder.define_index(true);
  builder.define_type("Half", product.dtype);
  builder.define("kPartsOfB", std::ssize(parts));
  builder.define("kWarpsTakeTurns", is_in_order ? 1 : 0,
                 "whether batch invariance has the warps take turns at one sum");
  define_reading_ahead(builder, parts);
  builder.define("kSlices", 4, "two batches of a block are then 64 KB, which cover the prologue");
  const int shared_bytes =
      add_prologue(builder, prologue, static_cast<int>(fused.rows.folds.size()), lanes, chunks);
  // Loads in flight take room in L1. With what attention leaves of it, they are a sixth slower.
  builder.leave_l1_all_but(kBlocksPerSm * (shared_bytes + kMostStaticSharedBytes));
  builder.define("kRowRank", std::ssize(axes.rows));
  builder.define("kColumnRank", std::ssize(axes.columns));
  builder.add_integer("blocks", blocks);
  builder.add_space("rows", axes.rows);
  builder.add_space("columns", axes.columns);
  for (int i = 0; const View& part : parts) builder.add_tensor(formatted("b[{}]", i++), part);
  builder.add_formula("epilogue", "EpilogueFormula", epilogue, {1});
  builder.finish({name_of(product.dtype)}, blocks, shared_bytes);

  const double instructions = elements_in(fused.rows.shape) * (instructions_in(fused.prologue_roots()) + 1);
  return candidate.finish(
      "each block works out the few rows of A, and streams 16 rows of B at a time to the tensor cores",
      few_rows_microseconds(tiles, k, instructions, is_in_order, problem.target));
}

Candidate apart(const Problem& problem, const ProductWithPrologue& fused) {
  CandidateBuilder candidate(problem);
  Product product = fused.product;
  const View stored = candidate.scratch(product.dtype, fused.rows.shape);
  const Layout distinct =
      reshape(stored.layout, ProductWithPrologue::distinct_a(product).layout.shape).value();
  product.a = {stored.buffer, stored.dtype, broadcast_to(distinct, product.a.layout.shape)};
  const Stores stores = {{fused.value, stored}};
  if (fused.rows.folds.empty()) {
    candidate.add_step({Pointwise(), stores});
  } else {
    candidate.add_step({fused.rows, stores});
  }
  const auto [reason, microseconds] = candidate.add_step({product, problem.step.stores, problem.step.text});
  // The first launch is a chain of latencies, and takes twice as long as the shortest.
  return candidate.finish("the first operand is stored, and " + reason,
                          microseconds + (2 * problem.target.costs->launch));
}

}  // namespace

Candidates plan_product_of_few_rows(const Problem& problem, const Product& product) {
  const bool reads_ahead = problem.program.is_constant(product.b);
  const Int most_elements = kThreads * kMostHeldBytes / size_of(product.dtype);
  if (!ProductWithPrologue::suits(product, most_elements) || product.a.dtype != product.dtype ||
      !(reads_ahead || problem.program.is_batch_invariant)) {
    return {};
  }
  const View a = ProductWithPrologue::distinct_a(product);
  const ProductWithPrologue copied = {RowProgram::of_no_folds(a.layout.shape), load_node(a), product};
  std::optional<Candidate> candidate = in_one_launch(problem, copied);
  if (!candidate) return {};
  // Its first loads overlap the end of the kernel before.
  if (reads_ahead) candidate->microseconds -= problem.target.costs->launch;
  return {std::move(*candidate)};
}

Knobs knobs_of(const ProductWithPrologue& /*fused*/) { return {}; }

Candidates plan_step(const Problem& problem, const ProductWithPrologue& fused) {
  Candidates candidates = {apart(problem, fused)};
  if (auto one = in_one_launch(problem, fused)) candidates.push_back(std::move(*one));
  return ranked(std::move(candidates));
}

}  // namespace kiln
