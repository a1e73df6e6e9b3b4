// Totals in global memory are cleared, added to with integer atomics, and read again for the epilogue.
#include "runtime/ir/fixed_point.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/sort/sorting.hpp"

namespace kiln {
namespace {

// Takes scratch for i64 totals of `shape`, and adds each `weight` to the one that `place` numbers.
View add_totals(CandidateBuilder& candidate, const Histogram& histogram, const NodePtr& place,
                const NodePtr& weight, const Dims& shape) {
  // Each block ends by adding its frequent bins to the same few cache lines, so blocks are few and large.
  constexpr int kThreads = 1024;
  constexpr int kBatch = 4;
  constexpr int kMostBatches = 16;
  const Problem& problem = candidate.problem();
  const View totals = candidate.scratch(i64, shape);
  const View flat = {totals.buffer, i64, {{element_count(shape)}, {1}, totals.layout.offset}};
  candidate.add_step({Pointwise(), {{scalar_node(0), flat}}});

  const NodePtr is_counted = call_node(*find_function("less"), boolean,
                                       {histogram.bin, convert_node(scalar_node(histogram.bins), u32)});
  const NodePtr counted = call_node(*find_function("where"), i64, {is_counted, weight, scalar_node(0)});
  Formula source =
      Formula::of_value({place, counted}, {histogram.length}, problem.input_order(), "pair_of({}, {})");
  const bool has_chunks = !problem.is_general && source.leader() != nullptr;
  const int width = has_chunks ? whole_width(problem.program, *source.leader(), kBatch) : 1;
  // A block's cache soon fills, so a long stretch would gain nothing from it.
  const Int batches = std::min<Int>(
      ceil_div(histogram.length, Int{kThreads} * kBatch * problem.target.nominal_sms), kMostBatches);
  const Int stretch_length = batches * kBatch * kThreads;

  LaunchBuilder builder(candidate, "sort/global_histogram", kThreads);
  builder.allow_registers(64);
  builder.define_index(!problem.is_general && fits_32_bits(views_in({&source})) &&
                       histogram.length < 1 << 30);
  builder.define("kWidth", width);
  builder.define("kUnroll", kBatch / width);
  builder.define("kSlotBits", 12, "as many slots as fit in static shared memory");
  builder.add_integer("length", histogram.length);
  builder.add_integer("stretch_length", stretch_length);
  builder.add_formula("source", "Source", source, {width});
  builder.add_tensor("totals", flat);
  builder.finish({name_of(source.leading_dtype(u32))}, ceil_div(histogram.length, stretch_length));
  return totals;
}

Candidate of_integers(const Problem& problem, const Histogram& histogram) {
  CandidateBuilder candidate(problem);
  const NodePtr weight = histogram.weight ? histogram.weight : scalar_node(1);
  const View totals = add_totals(candidate, histogram, histogram.bin, weight, {histogram.bins});
  candidate.add_step({Pointwise(), with_results(problem.step.stores,
                                                [&](const Node& /*result*/) { return load_node(totals); })});
  return candidate.finish("the totals are integers in global memory, to which blocks add with atomics");
}

Candidate of_reals(const Problem& problem, const Histogram& histogram) {
  const FixedPoint format(histogram.weight, histogram.length);
  const Dims shape = {format.limbs(), histogram.bins};
  const NodePtr first_of_limb = call_node(*find_function("multiply"), u32,
                                          {format.limb(), convert_node(scalar_node(histogram.bins), u32)});
  const NodePtr place = call_node(*find_function("add"), u32, {first_of_limb, histogram.bin});

  CandidateBuilder candidate(problem);
  const View totals = add_totals(candidate, histogram, place, format.addend(), shape);
  const NodePtr limbs = load_node({kPositions, i64, {shape, {1, 0}}});
  const auto rounded = [](const Node& /*result*/) { return convert_node(result_node(f64), f32); };
  candidate.add_step({sum_along(format.value_of(load_node(totals), limbs), shape, 0),
                      with_results(problem.step.stores, rounded)});
  return candidate.finish(
      "the totals are fixed-point numbers in global memory, to which blocks add with atomics");
}

}  // namespace

Candidate plan_global_histogram(const Problem& problem, const Histogram& histogram) {
  return histogram.is_real() ? of_reals(problem, histogram) : of_integers(problem, histogram);
}

}  // namespace kiln
