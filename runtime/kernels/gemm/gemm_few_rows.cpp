// A product of few rows with its prologue, in one launch or in two.
#include <numeric>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/decoder.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/gemm/invariance.hpp"
#include "runtime/kernels/reduction/fixed_order.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 2;
constexpr int kChunk = 8;
constexpr int kMostStaticSharedBytes = 6 * 1024;

// Of the prologue's inputs, in each thread. Only the ordered kernel keeps no batch of B in its registers.
int most_held_bytes(const Program& program) { return program.is_batch_invariant ? 256 : 128; }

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

// The number that a decoder has for each row of B.
View rows_of_decoder(const View& b) {
  View numbers = planes_of(b);
  numbers.layout.shape = b.layout.shape;
  for (Int& stride : numbers.layout.strides) stride *= b.layout.shape.end()[-2];
  numbers.layout.strides.insert(numbers.layout.strides.end(), {1, 0});
  return numbers;
}

// Puts the epilogue's axes in that order, leaves the views `like_b` with B's own and K, and collapses each
// set.
Axes arrange(const Product& product, Formula& epilogue, const Views& like_b) {
  const Dims a = ProductWithPrologue::distinct_a(product).layout.shape;
  const auto rank = static_cast<int>(a.size());
  const Views views = views_in({&epilogue});
  const Dims& shape = views.front()->layout.shape;
  Views all = views;
  add_axis(like_b, rank - 2, shape[rank - 2]);
  all.insert(all.end(), like_b.begin(), like_b.end());
  add_axis(views, rank, 1);  // For K.
  Dims order(rank + 1);
  std::iota(order.begin(), order.end(), 0);
  const auto counts_rows = [&](Int axis) { return axis == rank - 2 || (axis < rank - 2 && a[axis] > 1); };
  const auto first_column =
      static_cast<int>(std::ranges::stable_partition(order, counts_rows).begin() - order.begin());
  reorder(all, order);
  const int column_rank = collapse(all, first_column, rank);
  const int row_rank = collapse(all, 0, first_column);
  remove_axes(like_b, 0, row_rank);
  remove_axes(views, row_rank + column_rank, row_rank + column_rank + 1);
  return {{shape.begin(), shape.begin() + row_rank}, {shape.begin() + row_rank, shape.end()}};
}

// How a block's threads share out the rows of A.
struct Staging {
  int passes;
  Int lanes, chunks;
  Int pitch;
};

void add_prologue(LaunchBuilder& builder, Formula& formula, const Staging& staging) {
  const Dims rows = collapsed_rows(views_in({&formula}));
  builder.define("kPrologueRank", std::ssize(rows));
  builder.define("kPrologueChunks", staging.chunks);
  builder.define("kPasses", staging.passes);
  builder.add_space("product.prologue.rows", rows);
  builder.add_integer("product.prologue.k", formula.outputs.front().layout.shape.back());
  builder.add_integer("product.prologue.pitch", staging.pitch);
  builder.add_integer("product.prologue.lane_bits", bits_below(staging.lanes));
  builder.add_formula("product.prologue.formula", "PrologueFormula", formula,
                      [&](const std::string& field, const View& view) {
                        if (&view != formula.outputs.data()) {
                          return builder.add_operand(field, view, {kChunk});
                        }
                        builder.add_integer(field, 0);
                        return std::string("Staged");
                      });
}

// For RowStream. `shared_bytes` are all that a block has.
void define_batches(LaunchBuilder& builder, const Product& product, int shared_bytes) {
  constexpr Int kBytesPerSlice = Int{kThreads} / kWarpSize * 4 * kWidestAccess;
  const Int row_bytes = product.b.layout.shape.back() * size_of(product.b.dtype);
  const Int most = product.decoding ? 4 : 8;
  builder.define("kSlices", std::min(most, ceil_power_of_two(ceil_div(row_bytes, kBytesPerSlice))),
                 "as many as the registers hold, or as a row of B has");
  // Loads in flight take room in L1. With what attention leaves of it, they are a sixth slower.
  builder.leave_l1_all_but(kBlocksPerSm * (shared_bytes + kMostStaticSharedBytes));
}

// For gemm_ordered_few_rows. Returns the bytes of its stages.
int define_ring(LaunchBuilder& builder, const Target& target, int bytes_of_a) {
  constexpr int kStageK = 512;
  constexpr int kPitch = (2 * kStageK) + kWidestAccess;
  constexpr int kStageBytes = 16 * kPitch;
  const int room = (target.shared_bytes / kBlocksPerSm) - kMostStaticSharedBytes - bytes_of_a;
  const int stages = std::clamp(room / kStageBytes, 3, 6);
  builder.define("kStageK", kStageK);
  builder.define("kPitch", kPitch, "bytes of a row in a stage, which put 8 rows into different banks");
  builder.define("kStages", stages, "as many as leave room for two blocks on an SM");
  return stages * kStageBytes;
}

// A batch has the scales of its codes too. A gather of those might report a bad index, which is a store.
bool can_read_ahead(const Program& program, const Product& product) {
  Roots weights = {load_node(product.b), load_node(product.second_b.value_or(product.b))};
  if (product.decoding) {
    for (const Roots& shared : product.decoding->shared) {
      weights.insert(weights.end(), shared.begin(), shared.end());
    }
  }
  return std::ranges::all_of(views_of(weights),
                             [&](const View& view) { return program.is_constant(view) && !view.lookup; });
}

// Returns the block's bytes of shared memory.
int define_mainloop(LaunchBuilder& builder, const Product& product, int bytes_of_a) {
  const Problem& problem = builder.candidate().problem();
  define_reading_ahead(builder, can_read_ahead(problem.program, product));
  if (problem.program.is_batch_invariant) {
    return bytes_of_a + define_ring(builder, problem.target, bytes_of_a);
  }
  const int shared_bytes = bytes_of_a + (product.decoding ? entry_table_bytes(*product.decoding) : 0);
  define_batches(builder, product, shared_bytes);
  return shared_bytes;
}

const char* template_for(const Program& program, const Product& product) {
  if (program.is_batch_invariant) return "gemm/gemm_ordered_few_rows";
  return product.decoding ? "gemm/gemm_packed_few_rows" : "gemm/gemm_few_rows";
}

std::optional<Candidate> in_one_launch(const Problem& problem, const ProductWithPrologue& fused) {
  const Product& product = fused.product;
  const bool is_ordered = problem.program.is_batch_invariant;
  if (problem.is_general || !problem.target.features.has_mma) return std::nullopt;
  std::vector<View> parts = {product.b};
  if (product.second_b) parts.push_back(*product.second_b);
  Views like_b;
  for (View& part : parts) like_b.push_back(&part);
  View numbers = rows_of_decoder(product.b);
  if (product.decoding) like_b.push_back(&numbers);
  const View staged = {kScratchBuffer, product.dtype, contiguous_layout(fused.rows.shape)};
  Formula prologue = Formula::of_rows(fused.rows, {{fused.value, staged}}, Formula::Holding::all);
  const Stores stores = stores_of_product(problem);
  Formula epilogue = Formula::of_epilogue(stores, problem.input_order());
  const Axes axes = arrange(product, epilogue, like_b);
  const Int n = element_count(axes.columns);
  const auto is_aligned = [&](const View& part) {
    return run_alignment(problem.program, part, part.layout.rank() - 1) == kWidestAccess;
  };
  const Int k = fused.rows.shape.back();
  const Int m = element_count(fused.rows.shape) / k;
  const Int most_lanes = kThreads / ceil_power_of_two(m);
  const std::optional<FixedOrder> order = FixedOrder::of(problem, fused.rows);
  const Int lanes = order ? order->mapping.lanes : most_lanes;
  // ldmatrix reads a chunk of eight rows at once, and the other kernels four chunks of two.
  const Staging staging = {static_cast<int>(fused.rows.folds.size()), lanes,
                           ceil_power_of_two(ceil_div(k, lanes * kChunk)),
                           round_up(k / kChunk, 8) + (is_ordered ? 1 : 4)};
  if (lanes > most_lanes ||
      staging.chunks * chunk_bytes_of(prologue.inputs, kChunk) > most_held_bytes(problem.program) ||
      !std::ranges::all_of(parts, is_aligned) || n >= Int{1} << 30 || !fits_32_bits(views_in({&prologue})) ||
      !fits_32_bits(views_in({&epilogue}, like_b))) {
    return std::nullopt;
  }
  const Int tiles = ceil_div(n * std::ssize(parts), 16);
  const Int blocks = std::min(tiles, Int{kBlocksPerSm} * problem.target.nominal_sms);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, template_for(problem.program, product), kThreads);
  builder.set_blocks_per_sm(kBlocksPerSm);
  builder.define_index(true);
  builder.define_type("ElementB", product.b.dtype);
  builder.define("kPartsOfB", std::ssize(parts));
  const int shared_bytes =
      define_mainloop(builder, product, static_cast<int>(m * staging.pitch * kWidestAccess));
  if (shared_bytes + kMostStaticSharedBytes > problem.target.shared_bytes) return std::nullopt;
  add_prologue(builder, prologue, staging);
  builder.define("kRankM", std::ssize(axes.rows));
  builder.define("kRankN", std::ssize(axes.columns));
  builder.add_integer("product.blocks", blocks);
  builder.add_space("product.rows", axes.rows);
  builder.add_space("product.columns", axes.columns);
  for (int i = 0; const View& part : parts) builder.add_tensor(formatted("product.b[{}]", i++), part);
  builder.add_formula("product.epilogue", "EpilogueFormula", epilogue, {1});
  if (product.decoding) {
    add_decoder(builder, *product.decoding, product.b.dtype, product.dtype);
    builder.add_tensor("rows_of_decoder", numbers);
  } else {
    builder.define_type("Half", product.dtype);
  }
  builder.finish({name_of(product.dtype)}, blocks, shared_bytes);

  const double instructions = elements_in(fused.rows.shape) * (instructions_in(fused.prologue_roots()) + 1);
  return candidate.finish(
      "each block works out the few rows of A, and streams 16 rows of B at a time to the tensor cores",
      few_rows_microseconds(product, tiles, instructions, is_ordered, problem.target));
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
  const bool reads_ahead = can_read_ahead(problem.program, product);
  const Int most_elements = kThreads * most_held_bytes(problem.program) / size_of(product.dtype);
  // Where K may not be split, its small tiles put more SMs to work than those of wgmma.
  const bool spreads = problem.program.is_batch_invariant &&
                       product.b.layout.shape.end()[-2] <= Int{16} * problem.target.nominal_sms;
  if (!ProductWithPrologue::suits(product, problem.program.is_batch_invariant, most_elements) ||
      product.a.dtype != product.dtype || !(reads_ahead || spreads || product.decoding)) {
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
