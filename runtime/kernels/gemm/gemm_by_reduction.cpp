// Matrix products that end in a reduction, which then has the epilogue.
#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

// Returns its reason.
std::string add_sum(CandidateBuilder& candidate, const Reduction& reduction) {
  const Step& whole = candidate.problem().step;
  return candidate
      .add_step({reduction, whole.stores, whole.text},
                [&](const Problem& sum) { return plan_step(sum, reduction); })
      .reason;
}

// `parts` stretches of K from `first` on, each `length` long, along a new first axis.
View in_stretches(View view, Int first, Int parts, Int length) {
  const Int k_stride = view.layout.strides.back();
  view.layout.offset += first * k_stride;
  view.layout.shape.back() = length;
  add_axis({&view}, 0, parts);
  view.layout.strides.front() = length * k_stride;
  return view;
}

}  // namespace

Candidates plan_product_as_sum(const Problem& problem, const Product& product) {
  constexpr Int kMostRows = 8;
  constexpr Int kMostTerms = Int{1} << 48;
  const Int k = product.a.layout.shape.back();
  const Dims& results = problem.step.shape();
  if (std::min(results.back(), results.end()[-2]) > kMostRows || k == 0 ||
      element_count(results) > kMostTerms / k) {
    return {};
  }
  const std::optional<Reduction> sum = product.as_sum();
  if (!sum) return {};
  CandidateBuilder candidate(problem);
  const std::string reason = "a thin product is a sum, in which " + add_sum(candidate, *sum);
  const View& larger = results.back() >= results.end()[-2] ? product.b : product.a;
  // Bytes take as long to convert as halves do.
  const double bytes = static_cast<double>(element_count(sum->shape)) * std::max(size_of(larger.dtype), 2) *
                       (product.second_b ? 2 : 1);
  return {candidate.finish(reason, streaming_microseconds(bytes, problem.target))};
}

Candidates plan_product_in_parts(const Problem& problem, const Product& product, Int wanted_parts,
                                 Tiles tiles) {
  // Whole stages of any kernel, and enough to outweigh writing the partial sums.
  constexpr Int kShortestPart = 128;
  const Int k = product.a.layout.shape.back();
  const Int length = round_up(ceil_div(k, std::max<Int>(wanted_parts, 1)), kShortestPart);
  if (k < 2 * length || k == 0 || !product.as_sum()) return {};

  const DType type = compute_dtype(product.dtype);
  Dims extents = problem.step.shape();
  extents.insert(extents.begin(), ceil_div(k, length));
  CandidateBuilder candidate(problem);
  const View partial_sums = candidate.scratch(type, extents);
  const NodePtr result = make_node({.form = Node::Form::result, .type = type});
  const auto bytes = static_cast<double>(distinct_bytes(partial_sums));
  candidate.explain(formatted("{} parts of K are a batch for ", extents.front()),
                    problem.target.costs->partial_sums_start + streaming_microseconds(bytes, problem.target));
  const auto add_parts = [&](Int first, Int count, Int part_k) {
    const Product parts = {in_stretches(product.a, first * length, count, part_k),
                           in_stretches(product.b, first * length, count, part_k), product.dtype,
                           product.precision};
    const View target = {partial_sums.buffer, type, slice(partial_sums.layout, 0, first, first + count, 1)};
    const auto [reason, microseconds] = candidate.add_step(
        {parts, {{result, target}}}, [&](const Problem& batch) { return plan_parts(batch, parts, tiles); });
    candidate.explain(first == 0 ? reason : "", microseconds);
  };
  add_parts(0, k / length, length);
  if (k % length > 0) add_parts(k / length, 1, k % length);
  add_sum(candidate, sum_along(load_node(partial_sums), extents, 0));
  return {candidate.finish({})};
}

}  // namespace kiln
