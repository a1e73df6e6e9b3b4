// Matrix products that end in a reduction, which then has the epilogue.
#include <set>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

// Each count fills the card with tiles of one shape.
std::set<Int> counts_of_stretches(const Problem& problem, const Product& product) {
  const Dims& shape = problem.step.shape();
  const Int m = shape.end()[-2];
  const Int n = shape.back();
  const auto count_for = [&](int height, int width, int blocks_per_sm) {
    return Int{blocks_per_sm} * problem.target.nominal_sms /
           (element_count(shape) / m / n * ceil_div(m, height) * ceil_div(n, width));
  };
  if (!suits_hopper(problem.target, product.tensor_unit())) return {count_for(64, 64, 8)};
  // Two blocks keep more loads in flight, if each has enough of them.
  constexpr Int kLongStretch = 512;
  const Int k = product.a.layout.shape.back();
  if (std::min(m, n) <= 64) return {count_for(64, 64, k >= kLongStretch * count_for(64, 64, 2) ? 2 : 1)};
  // Large tiles would need so many stretches that their partial sums cost more than the tiles save.
  constexpr Int kManyStretches = 8;
  if (const Int count = count_for(64, 64, 1); count >= kManyStretches) return {count};
  return {count_for(128, 128, 1), count_for(128, 256, 1)};
}

Candidate in_stretches(const Problem& problem, const Product& product, Int length) {
  const DType type = compute_dtype(product.dtype);
  const Int count = ceil_div(product.a.layout.shape.back(), length);
  Dims extents = problem.step.shape();
  extents.insert(extents.begin(), count);
  CandidateBuilder candidate(problem);
  const View partial_sums = candidate.scratch(type, extents);
  const Step first = {product, {{result_node(type), selected(partial_sums, 0, 0)}}};
  ProductShape shape =
      collapsed_shape(problem, product, Formula::of_epilogue(first.stores, problem.input_order()));
  add_axis(views_in({&shape.epilogue}, {&shape.a, &shape.b}), 0, count);
  shape.epilogue.outputs.front().layout.strides.front() = partial_sums.layout.strides.front();
  shape.batches.insert(shape.batches.begin(), count);
  shape.stretch = length;

  const auto [reason, microseconds] =
      candidate.add_step(first, [&](const Problem& batch) { return plan_piece(batch, shape); });
  add_reduction(candidate, sum_along(load_node(partial_sums), extents, 0));
  const auto bytes = static_cast<double>(distinct_bytes(partial_sums));
  return candidate.finish(formatted("{} stretches of K are a batch, in which {}", count, reason),
                          microseconds + problem.target.costs->partial_sums_start +
                              streaming_microseconds(bytes, problem.target));
}

}  // namespace

CandidateBuilder::Estimate add_reduction(CandidateBuilder& candidate, const Reduction& reduction) {
  const Step& whole = candidate.problem().step;
  return candidate.add_step({reduction, whole.stores, whole.text});
}

Candidates plan_product_as_sum(const Problem& problem, const Product& product) {
  constexpr Int kMostRows = 8;
  constexpr Int kMostTerms = Int{1} << 48;
  const Int k = product.a.layout.shape.back();
  const Dims& results = problem.step.shape();
  const Int rows = std::min(results.back(), results.end()[-2]);
  if (rows > kMostRows || k == 0 || element_count(results) > kMostTerms / k) return {};
  const std::optional<Reduction> sum = product.as_sum();
  if (!sum) return {};
  CandidateBuilder candidate(problem);
  const std::string reason = "a thin product is a sum, in which " + add_reduction(candidate, *sum).reason;
  const bool b_is_larger = results.back() >= results.end()[-2];
  const View& larger = b_is_larger ? product.b : product.a;
  // Bytes take as long to convert as halves do.
  const double bytes = static_cast<double>(element_count(sum->shape)) * std::max(size_of(larger.dtype), 2) *
                       (product.second_b ? 2 : 1);
  // Where either factor comes in single elements, instructions bound it.
  const View in_rows = as_rows(larger);
  const bool is_narrow = run_alignment(problem.program, in_rows, in_rows.layout.rank() - 1) < kWidestAccess ||
                         (is_k_major(larger) && !is_k_major(b_is_larger ? product.a : product.b));
  const double slowdown = rows > 1 && is_narrow && size_of(larger.dtype) < 4 ? 1.5 : 1;
  return {candidate.finish(reason, streaming_microseconds(slowdown * bytes, problem.target))};
}

Candidates plan_product_in_stretches(const Problem& problem, const Product& product) {
  // Whole stages of any kernel, and enough to outweigh writing the partial sums.
  const Int shortest = product.decoding ? 512 : 128;
  const Int k = product.a.layout.shape.back();
  if (product.second_b || k < 2 * shortest || size_of(compute_dtype(product.dtype)) < 4 ||
      product.a.layout.rank() == kMaxRank) {
    return {};
  }
  std::set<Int> lengths;
  for (const Int count : counts_of_stretches(problem, product)) {
    if (count > 1) lengths.insert(round_up(ceil_div(k, count), shortest));
  }
  Candidates candidates;
  for (const Int length : lengths) candidates.push_back(in_stretches(problem, product, length));
  // With few tiles, a split would spend its time on making pieces.
  if (product.precision == Precision::split) {
    append(candidates,
           plan_product_in_stretches(problem, {product.a, product.b, product.dtype, Precision::exact}));
  }
  return candidates;
}

}  // namespace kiln
