// Matrix products that end in a reduction, which then has the epilogue.
#include "base/formatted.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

// Returns its reason.
std::string add_sum(CandidateBuilder& candidate, const NodePtr& term, const Dims& extents, std::size_t axis) {
  const DType type = term->type;
  Reduction reduction = {
      {"Sum", std::string(name_of(type)), size_of(type), {term}}, extents, std::vector<bool>(extents.size())};
  reduction.reduced[axis] = true;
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

// Integers would be summed in another width, and one more axis must fit.
bool can_end_in_sum(const Product& product) {
  return kind_of(product.a.dtype) >= Kind::real && product.a.layout.rank() < kMaxRank;
}

}  // namespace

Candidates plan_product_as_sum(const Problem& problem, const Product& product) {
  constexpr Int kMostRows = 8;
  constexpr Int kMostTerms = Int{1} << 48;
  const int rank = product.a.layout.rank();
  const Int k = product.a.layout.shape.back();
  Dims extents = problem.step.shape();
  if (!can_end_in_sum(product) || std::min(extents.back(), extents.end()[-2]) > kMostRows || k == 0 ||
      element_count(extents) > kMostTerms / k) {
    return {};
  }
  extents.push_back(k);
  const DType type = compute_dtype(product.a.dtype);
  const auto factor = [&](View view, int new_axis) {
    view.layout = insert_axis(view.layout, new_axis);
    return convert_node(load_node(view), type);
  };
  const NodePtr term = make_node({.form = Node::Form::call,
                                  .type = type,
                                  .operands = {factor(product.a, rank - 1), factor(product.b, rank - 2)},
                                  .function = find_function("multiply")});
  CandidateBuilder candidate(problem);
  const std::string reason = "a thin product is a sum, in which " + add_sum(candidate, term, extents, rank);
  // Bytes take as long to convert as halves do.
  const double bytes = static_cast<double>(element_count(extents)) * std::max(size_of(product.a.dtype), 2);
  return {candidate.finish(reason, streaming_microseconds(bytes, problem.target))};
}

Candidates plan_product_in_parts(const Problem& problem, const Product& product, Int wanted_parts) {
  // Whole stages of any kernel, and enough to outweigh writing the partial sums.
  constexpr Int kShortestPart = 128;
  const Int k = product.a.layout.shape.back();
  const Int length = round_up(ceil_div(k, std::max<Int>(wanted_parts, 1)), kShortestPart);
  if (!can_end_in_sum(product) || k < 2 * length || k == 0) return {};

  const DType type = compute_dtype(product.a.dtype);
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
                           in_stretches(product.b, first * length, count, part_k), product.precision};
    const View target = {partial_sums.buffer, type, slice(partial_sums.layout, 0, first, first + count, 1)};
    const auto [reason, microseconds] = candidate.add_step(
        {parts, {{result, target}}}, [&](const Problem& batch) { return plan_parts(batch, parts); });
    candidate.explain(first == 0 ? reason : "", microseconds);
  };
  add_parts(0, k / length, length);
  if (k % length > 0) add_parts(k / length, 1, k % length);
  add_sum(candidate, load_node(partial_sums), extents, 0);
  return {candidate.finish({})};
}

}  // namespace kiln
