#include "base/formatted.hpp"
#include "runtime/kernels/segments/segments.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kRegisters = 64;

struct Walk {
  Formula source;
  Formula epilogue;
  bool stores_rows;

  Dims trailing() const {
    const Dims& shape = epilogue.outputs.front().layout.shape;
    return {shape.begin() + 1, shape.end()};
  }
};

struct Policy {
  int width;
  int unroll;
};

// Whole waves of blocks. A run's ends cost as much as a few of its rows, but long runs lengthen the last
// wave.
Int run_length_for(Int rows, Int threads_per_run, int unroll, const Target& target) {
  constexpr Int kShortest = 8;
  constexpr Int kMostBatches = 20;
  const Int runs_per_wave = std::max<Int>(target.resident_threads(kRegisters) / threads_per_run, 1);
  const Int waves = std::max<Int>(ceil_div(rows, runs_per_wave * kMostBatches * unroll), 1);
  return round_up(std::max(ceil_div(rows, runs_per_wave * waves), kShortest), unroll);
}

Candidate build(const Problem& problem, const SegmentReduction& reduction, Walk walk, const Policy& policy) {
  // Empty segments are shared out among the runs.
  constexpr Int kMostSegmentsPerRun = 16;
  const Segments& segments = reduction.rows;
  const Fold& fold = reduction.fold;
  const bool walks_whole_segments = problem.fixes_order_of(fold);
  const Int chunks = product_of(walk.trailing()) / policy.width;
  const Int side_by_side = std::min<Int>(ceil_power_of_two(chunks), kWarpSize);
  const Int runs_per_stretch = kThreads / side_by_side;
  const Int run_length =
      run_length_for(segments.rows, round_up(chunks, side_by_side), policy.unroll, problem.target);
  const Int runs =
      std::max(ceil_div(segments.rows, run_length), ceil_div(segments.count, kMostSegmentsPerRun));
  const Int stretches = ceil_div(runs, runs_per_stretch);
  const Int blocks = stretches * ceil_div(chunks, side_by_side);
  const bool is_32_bits = !problem.is_general && runs * run_length < (Int{1} << 30) &&
                          fits_32_bits(segments, views_in({&walk.source, &walk.epilogue}));
  CandidateBuilder candidate(problem);
  const Starts starts(candidate, segments, Starts::Offsets::rising, is_32_bits);

  LaunchBuilder builder(candidate, "segments/reduce_segments", kThreads);
  builder.note_choice("width", policy.width);
  builder.note_choice("unroll", policy.unroll);
  builder.allow_registers(kRegisters);
  builder.define_index(is_32_bits);
  builder.define_type("Reducer", fold.type());
  builder.define("kTrailingRank", std::ssize(walk.trailing()));
  builder.define("kWidth", policy.width, "columns a thread: what alignment and shared memory allow");
  builder.define("kUnroll", policy.unroll, "rows that a thread loads before it uses the first");
  builder.define("kStoresRows", walk.stores_rows ? 1 : 0);
  builder.define("kWalksWholeSegments", walks_whole_segments ? 1 : 0,
                 "whether batch invariance has one thread take all of a segment");
  builder.add_space("trailing", walk.trailing(), policy.width);
  builder.add_integer("side_by_side_bits", bits_below(side_by_side));
  builder.add_integer("run_length", run_length);
  builder.add_integer("stretches", stretches);
  builder.add_divisor("stretch_length", run_length * runs_per_stretch);
  builder.add_divisor("blocks_per_stretch", blocks / stretches);
  starts.add_to(builder, kThreads, blocks);
  builder.add_mailbox("mailbox", walks_whole_segments ? 0 : stretches * chunks,
                      policy.width * fold.state_bytes);
  builder.add_formula("source", "Source", walk.source, {policy.width});
  builder.add_formula("epilogue.formula", "EpilogueFormula", walk.epilogue, {policy.width});
  const DType dtype = walk.source.leading_dtype(fold.operands.front()->type);
  builder.finish({fold.reducer, name_of(dtype)}, blocks);
  return candidate.finish(problem.is_general ? kGeneralReason
                                             : formatted("each thread walks down {} rows", run_length));
}

}  // namespace

Knobs knobs_of(const SegmentReduction& /*reduction*/) { return {.loads = true, .registers = true}; }

Candidates plan_step(const Problem& problem, const SegmentReduction& reduction) {
  // Two sets of a block's totals lie in shared memory.
  constexpr int kMostTotalBytes = 32;
  std::vector<Store> of_rows;
  std::vector<Store> of_segments;
  for (const Store& store : problem.step.stores) (store.is_of_terms ? of_rows : of_segments).push_back(store);
  Walk walk = {Formula::of_terms(reduction.fold, of_rows, reduction.shape, problem.input_order()),
               Formula::of_epilogue(of_segments, problem.input_order()), !of_rows.empty()};
  problem.collapse(views_in({&walk.epilogue, &walk.source}), 1, static_cast<int>(reduction.shape.size()));
  if (problem.is_general) return {build(problem, reduction, walk, {1, 2})};

  int width = std::min(full_width(walk.source), kMostTotalBytes / reduction.fold.state_bytes);
  width = power_of_two_in(walk.trailing().back(), width);
  for (const View& output : walk.source.outputs) width = whole_width(problem.program, output, width);
  const int unroll = std::min(chunks_in_flight(walk.source.inputs, width, 64), 4);
  return {build(problem, reduction, walk, {width, Variation::apply(problem.variation.loads, unroll)})};
}

}  // namespace kiln
