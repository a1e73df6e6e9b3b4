// Few bins are counted in shared memory, and more in global memory. Where there are far more bins than
// values, the values are sorted, and the ends of each bin searched for.
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/sort/sorting.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;

Candidate in_shared_memory(const Problem& problem, const Histogram& histogram) {
  constexpr Int kBlocksPerSm = 4;
  // A block counts enough to outweigh writing its bins, and too few to overflow one.
  const Int even = ceil_div(histogram.length, kBlocksPerSm * problem.target.nominal_sms);
  const Int stretch_length =
      round_up(std::clamp(even, 4 * histogram.bins, Int{1} << 30), Int{kThreads} * kWidestAccess);
  CandidateBuilder candidate(problem);
  const NodePtr bin = replace_loads(
      histogram.bin, [&](const View& view) { return load_node(broadcast_to(view, {1, histogram.length})); });
  const View counts =
      selected(add_histogram(candidate, bin, {1, histogram.length}, histogram.bins, stretch_length), 0, 0);
  candidate.add_step(
      {sum_along(convert_node(load_node(counts), i64), counts.layout.shape, 0), problem.step.stores});
  return candidate.finish("each block counts a stretch in shared memory, and a reduction adds them up");
}

Candidate by_sorting(const Problem& problem, const Histogram& histogram) {
  const auto [bin, length, bins, no_weight] = histogram;
  CandidateBuilder candidate(problem);
  const View sorted = candidate.scratch(bin->type, {length});
  if (length > 0) {
    candidate.add_step(
        {Sort{bin, {length}, 0, false, length, bits_below(bins + 1)}, {{result_node(bin->type), sorted}}});
  }
  const View starts = candidate.scratch(i64, {bins + 1});
  const NodePtr numbers = load_node({kPositions, i64, contiguous_layout({bins + 1})});
  candidate.add_step({Search{sorted, numbers, {bins + 1}, false}, {{result_node(i64), starts}}});
  const auto from = [&](Int first) {
    return load_node({starts.buffer, i64, slice(starts.layout, 0, first, first + bins, 1)});
  };
  NodePtr count = call_node(*find_function("subtract"), i64, {from(1), from(0)});
  candidate.add_step(
      {Pointwise(), with_results(problem.step.stores, [&](const Node& /*result*/) { return count; })});
  return candidate.finish(problem.is_general ? kGeneralReason
                                             : "the values are sorted, and each bin's ends are searched for");
}

}  // namespace

View add_histogram(CandidateBuilder& candidate, const NodePtr& bin, const Dims& shape, Int bins,
                   Int stretch_length) {
  constexpr int kBytesInFlight = 64;
  const Problem& problem = candidate.problem();
  Formula source = Formula::of_value({bin}, shape, problem.input_order());
  const Dims rows(shape.begin(), shape.end() - 1);
  const Int stretches = ceil_div(shape.back(), stretch_length);
  const View counts = candidate.scratch(u32, {product_of(rows), stretches, bins});
  const bool has_chunks = !problem.is_general && source.leader() != nullptr;
  const int width =
      has_chunks ? whole_width(problem.program, *source.leader(), full_width(source.inputs)) : 1;

  LaunchBuilder builder(candidate, "sort/histogram", kThreads);
  builder.allow_registers(64);
  builder.define_index(!problem.is_general && fits_32_bits(views_in({&source})) &&
                       product_of(shape) < Int{1} << 30);
  builder.define("kRowRank", std::ssize(rows));
  builder.define("kWidth", width);
  builder.define("kUnroll", has_chunks
                                ? std::min(chunks_in_flight(source.inputs, width, kBytesInFlight), 32 / width)
                                : 4);
  builder.add_space("rows", rows);
  builder.add_divisor("stretches", stretches);
  builder.add_integer("length", shape.back());
  builder.add_integer("stretch_length", stretch_length);
  builder.add_integer("bins", bins);
  builder.add_formula("source", "Source", source, {width});
  builder.add_tensor(
      "counts",
      {counts.buffer, u32, {{product_of(rows) * stretches, bins}, {bins, 1}, counts.layout.offset}});
  builder.finish({name_of(source.leading_dtype(u32))}, product_of(rows) * stretches,
                 static_cast<int>(bins + 1) * 4);
  return counts;
}

Knobs knobs_of(const Histogram& /*histogram*/) { return {}; }

Candidates plan_step(const Problem& problem, const Histogram& histogram) {
  constexpr Int kMostSharedBins = 12000;
  if (histogram.weight) return {plan_global_histogram(problem, histogram)};
  if (problem.is_general || histogram.length == 0) return {by_sorting(problem, histogram)};
  if (histogram.bins <= kMostSharedBins) return {in_shared_memory(problem, histogram)};
  return {histogram.suits_atomics() ? plan_global_histogram(problem, histogram)
                                    : by_sorting(problem, histogram)};
}

}  // namespace kiln
