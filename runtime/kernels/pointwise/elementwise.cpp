#include "base/formatted.hpp"
#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"
#include "runtime/kernels/pointwise/interleaved.hpp"
#include "runtime/kernels/pointwise/outer.hpp"
#include "runtime/kernels/pointwise/tiled.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;

// With a full SM of threads, this covers the latency of memory. More only lengthens the last wave.
constexpr int kBytesInFlight = 48;

struct Policy {
  int width;
  int unroll;
  bool is_32_bits;
  const Interleaving* interleaving = nullptr;
  bool peels = false;  // A lone row always does.
};

// An input of a higher rank than the outputs' is read piecemeal.
Candidate build(const Problem& problem, const Formula& formula, const Policy& policy,
                std::string_view reason) {
  const View& output = formula.outputs.front();
  const int rank = output.layout.rank();
  const int threads = problem.variation.block(kThreads);
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "pointwise/elementwise", threads);
  builder.note_choice("rank", rank);
  builder.note_choice("width", policy.width);
  builder.note_choice("unroll", policy.unroll);
  if (policy.interleaving != nullptr) builder.note_choice("interleaved", 1);
  if (policy.peels) builder.note_choice("peels", 1);
  const bool peels = policy.peels || rank == 1;
  builder.define_index(policy.is_32_bits);
  builder.define("kPeels", peels ? 1 : 0,
                 policy.peels ? "rows are not aligned, so their ends move singly" : nullptr);
  builder.define("kRank", rank, "the axes that are left once neighbours are merged");
  builder.define("kWidth", policy.width, "elements in a chunk: what one aligned store can write");
  builder.define("kUnroll", policy.unroll, "chunks a thread: enough loads in flight to cover the latency");
  builder.add_space("space", output.layout.shape, policy.width);
  builder.add_formula("formula", "Formula", formula, [&](const std::string& field, const View& view) {
    if (policy.interleaving != nullptr) return add_interleaved(builder, field, *policy.interleaving, view);
    if (view.layout.rank() == rank) {
      return builder.add_operand(field, view, {policy.width, peels ? &output : nullptr});
    }
    const std::string source = builder.add_operand(field + ".source", view, {1});
    builder.add_space(field + ".shape", view.layout.shape);
    return formatted("Piecemeal<{}, Space<Index, {}>>", source, view.layout.rank());
  });
  const Int chunks = element_count(in_chunks(output.layout.shape, policy.width));
  builder.finish(formula.traits(), ceil_div(chunks, Int{threads} * policy.unroll));
  return candidate.finish(reason);
}

// The widest chunk that every output can store whole. A peeled row is cut where the first output is aligned.
int store_width(const Program& program, const Formula& formula, bool peels = false) {
  const int full = full_width(formula);
  const View& first = formula.outputs.front();
  int width = full;
  for (const View& output : formula.outputs) {
    width = std::min(width, peels || first.layout.rank() == 1 ? vector_width(program, output, {full, &first})
                                                              : whole_width(program, output, full));
  }
  return width;
}

// The formula with its outputs as one row, which whole chunks then cover however short or odd the rows are.
std::optional<Formula> flattened(Formula formula) {
  constexpr int kMostWords = 400;
  int words = 0;
  for (View* view : views_in({&formula})) {
    if (view->lookup) return std::nullopt;
    words += 4 * collapse({view}, 0, view->layout.rank()) + 3;
  }
  const auto is_flat = [](const View& view) { return view.layout.strides == Dims{1}; };
  if (!std::ranges::all_of(formula.outputs, is_flat) ||
      words + 2 * std::ssize(formula.scalars) > kMostWords) {
    return std::nullopt;
  }
  return formula;
}

// A gather with more indices than its table has rows reads rows again, at times far apart. In slabs of
// columns, one after the other, it finds them in L2.
std::optional<Formula> in_slabs(Formula formula) {
  constexpr Int kSlabBytes = 4 << 20;
  constexpr Int kCachedBytes = 16 << 20;
  constexpr Int kShortestRunBytes = 256;
  const View* table = formula.leader();
  if (table == nullptr || !table->lookup || table->layout.strides.back() != 1) return std::nullopt;
  const View& index = table->index.front();
  const Int rows = std::max<Int>(table->lookup->extent, 1);
  const Int length = table->layout.shape.back();
  const Int size = size_of(table->dtype);
  const auto fits_l2 = [&](Int columns) { return columns * size <= kCachedBytes / rows; };
  const Int run = power_of_two_in(
      length, static_cast<int>(floor_power_of_two(std::max(kSlabBytes / rows, kShortestRunBytes) / size)));
  if (distinct_bytes(index) / size_of(index.dtype) <= rows || fits_l2(length) || !fits_l2(run) ||
      run * size < kShortestRunBytes || table->layout.rank() == kMaxRank) {
    return std::nullopt;
  }
  for (View* view : views_in({&formula})) {
    Layout& layout = view->layout;
    layout.shape.insert(layout.shape.begin(), length / run);
    layout.strides.insert(layout.strides.begin(), layout.strides.back() * run);
    layout.shape.back() = run;
  }
  return formula;
}

Int count_piecemeal(const Formula& formula) {
  return std::ranges::count_if(formula.inputs, [&](const View& view) {
    return view.layout.rank() != formula.outputs.front().layout.rank();
  });
}

// A strided input comes in single elements, and a load takes L1 a cycle for each line that its warp touches.
// Wider chunks spread a warp over more lines, until that takes longer than memory does.
int within_l1(const Formula& formula, int width) {
  constexpr double kCyclesPerByte = 0.07;
  const double elements = elements_in(formula.outputs.front().layout.shape);
  double bytes = 0;
  for (const auto* views : {&formula.inputs, &formula.outputs}) {
    for (const View& view : *views) {
      bytes += view.buffer == kPositions ? 0 : static_cast<double>(distinct_bytes(view));
    }
  }
  const auto cycles_per_element = [&] {
    double cycles = 0;
    for (const View& input : formula.inputs) {
      const Int stride = std::abs(input.layout.strides.back());
      if (stride < 2 || stride * size_of(input.dtype) >= kCacheLine || input.buffer == kPositions) continue;
      cycles += std::min(static_cast<double>(width * stride * size_of(input.dtype)) / kCacheLine, 1.0);
    }
    return cycles;
  };
  // Below this, the instructions of narrower chunks take longer. Single elements have the most.
  const auto fewest_cycles = [&] { return width > 2 ? 0.5 : 2; };
  while (width > 1 && cycles_per_element() > std::max(kCyclesPerByte * bytes / elements, fewest_cycles())) {
    width /= 2;
  }
  return width;
}

Candidate in_chunks_of(const Problem& problem, Formula formula, std::string_view reason, bool peels = false) {
  const int width = within_l1(formula, store_width(problem.program, formula, peels));
  // An element that is read piecemeal takes a register of its own.
  const int bytes = count_piecemeal(formula) > 0 ? 32 : kBytesInFlight;
  const int unroll =
      Variation::apply(problem.variation.loads, chunks_in_flight(formula.inputs, width, bytes));
  return build(problem, formula, {width, unroll, fits_32_bits(views_in({&formula})), nullptr, peels}, reason);
}

// With few elements and many loads, the time is that of one thread's code.
bool is_bound_by_latency(const Formula& formula) {
  constexpr std::size_t kManyInputs = 8;
  constexpr Int kFewElements = 1 << 15;
  return formula.inputs.size() >= kManyInputs &&
         product_of(formula.outputs.front().layout.shape) <= kFewElements;
}

// For rows that chunks of more than `width` do not divide.
Candidates for_odd_rows(const Problem& problem, const Formula& formula, int width) {
  constexpr Int kFewestPeeledChunks = 64;
  // Each piecemeal input finds each of its elements by a division.
  constexpr Int kMostPiecemeal = 6;
  Candidates candidates;
  const auto flat = flattened(formula);
  if (flat && count_piecemeal(*flat) <= kMostPiecemeal && store_width(problem.program, *flat) > width) {
    candidates.push_back(
        in_chunks_of(problem, *flat, "chunks do not divide the rows, so they run on from row to row"));
  }
  const int peeled = store_width(problem.program, formula, true);
  const auto is_scatter = [](const View& view) { return view.lookup.has_value(); };
  if (peeled > width && formula.outputs.front().layout.shape.back() >= kFewestPeeledChunks * peeled &&
      std::ranges::none_of(formula.outputs, is_scatter)) {
    const bool is_better = !flat || count_piecemeal(*flat) > 1;
    candidates.insert(
        is_better ? candidates.begin() : candidates.end(),
        in_chunks_of(problem, formula,
                     "chunks do not divide the rows, so each row is cut where it is aligned", true));
  }
  return candidates;
}

}  // namespace

Knobs knobs_of(const Pointwise& /*pointwise*/) {
  return {.threads = true, .loads = true, .registers = true, .staged = true};
}

Candidates plan_step(const Problem& problem, const Pointwise& /*pointwise*/) {
  const Program& program = problem.program;
  Formula formula = Formula::of_stores(problem.step.stores, problem.input_order());
  const Views views = views_in({&formula});

  // Uncoalesced stores cost more than uncoalesced loads, so threads follow the outputs' order in memory.
  reorder(views, memory_order(apparent_layout(formula.outputs.front())));
  problem.collapse(views, 0, formula.outputs.front().layout.rank());
  if (problem.is_general) return {build(problem, formula, {1, 1, false}, kGeneralReason)};

  Candidates candidates;
  if (auto tiled = plan_tiled(problem, formula)) candidates.push_back(std::move(*tiled));
  if (auto interleaving = interleaving_of(problem, formula)) {
    const Policy policy = {interleaving->width,
                           Variation::apply(problem.variation.loads, interleaving->unroll),
                           fits_32_bits(views), &*interleaving};
    candidates.insert(interleaving->beats_tiles() ? candidates.begin() : candidates.end(),
                      build(problem, interleaving->formula, policy,
                            "tensors take turns along a short axis, so a thread takes all of it"));
  }
  if (is_bound_by_latency(formula)) {
    candidates.insert(candidates.begin(),
                      build(problem, formula, {1, 1, fits_32_bits(views)},
                            "elements are few and inputs many, so each thread takes one"));
  }
  const int width = store_width(program, formula);
  if (auto outer = plan_outer(problem, formula, width, store_width(program, formula, true))) {
    candidates.push_back(std::move(*outer));
  }
  if (const auto slabs = in_slabs(formula)) {
    candidates.push_back(in_chunks_of(
        problem, *slabs, "rows are gathered more than once, so slabs of columns take turns in L2"));
  }
  append(candidates, for_odd_rows(problem, formula, width));
  candidates.push_back(in_chunks_of(
      problem, formula,
      formatted("the dtypes and the output's alignment allow chunks of {}{}", width,
                within_l1(formula, width) < width ? ", but strided inputs need narrower ones" : "")));
  return candidates;
}

}  // namespace kiln
