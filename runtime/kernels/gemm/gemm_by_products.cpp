// Matrix products that are other products, whose results pass through the scratch buffer to a pointwise
// epilogue.
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

constexpr Function kSwapParts = {"swap_parts", 1, "{T}{{{x}.im, {x}.re}}", Kind::complex, Kind::complex};

void add_pointwise(CandidateBuilder& candidate, const Stores& stores, Int bytes) {
  candidate.add_step({Pointwise(), stores});
  candidate.explain("", streaming_microseconds(static_cast<double>(bytes), candidate.problem().target));
}

// `second` stands for that member of a Pair, and `first` for any other result.
void add_epilogue(CandidateBuilder& candidate, const View& first, const View& second) {
  const Stores stores = with_results(candidate.problem().step.stores, [&](const Node& result) {
    return load_node(result.text == ".second" ? second : first);
  });
  add_pointwise(candidate, stores, 2 * distinct_bytes(first));
}

// The parts of complex numbers that lie side by side along the last axis.
View as_reals(View view) {
  view.dtype = view.dtype == c64 ? f32 : f64;
  view.layout.offset *= 2;
  for (Int& stride : view.layout.strides) stride *= 2;
  view.layout.shape.back() *= 2;
  view.layout.strides.back() = 1;
  return view;
}

}  // namespace

std::string add_product(CandidateBuilder& candidate, const Product& product, const View& target) {
  const auto [reason, microseconds] =
      candidate.add_step({product, {{result_node(target.dtype), target}}, candidate.problem().step.text});
  candidate.explain("", microseconds);
  return reason;
}

// Row n of B becomes two: its conjugate, and that times i. Read as reals, they give the two parts of column
// n.
Candidates plan_complex_product(const Problem& problem, const Product& product) {
  constexpr Int kLeastSide = 64;
  const DType dtype = product.dtype;
  const Dims& shape = problem.step.shape();
  const int n_axis = product.b.layout.rank() - 2;
  if (kind_of(dtype) != Kind::complex || product.a.dtype != dtype || product.b.dtype != dtype ||
      product.second_b ||
      std::min({shape.back(), shape.end()[-2], product.a.layout.shape.back()}) < kLeastSide) {
    return {};
  }
  CandidateBuilder candidate(problem);
  const auto with_batches_of = [](View view, const View& operand) {
    for (int axis = 0; axis < view.layout.rank() - 2; ++axis) {
      if (view.layout.shape[axis] == 1) view.layout.strides[axis] = 0;
      view.layout.shape[axis] = operand.layout.shape[axis];
    }
    return view;
  };
  View a = product.a;
  if (a.layout.strides.back() != 1) {
    const View source = without_repeats(a, 2);
    const View copy = candidate.scratch(dtype, source.layout.shape);
    add_pointwise(candidate, {{load_node(source), copy}}, 2 * distinct_bytes(copy));
    a = with_batches_of(copy, a);
  }
  const View source = without_repeats(product.b, 2);
  Dims doubled = source.layout.shape;
  doubled[n_axis] *= 2;
  const View b = candidate.scratch(dtype, doubled);
  const auto rows_from = [&](Int first) {
    return View{b.buffer, dtype, slice(b.layout, n_axis, first, doubled[n_axis], 2)};
  };
  const NodePtr row = load_node(source);
  add_pointwise(candidate,
                {{call_node(*find_function("conj"), dtype, {row}), rows_from(0)},
                 {call_node(kSwapParts, dtype, {row}), rows_from(1)}},
                3 * distinct_bytes(source));

  const View results = candidate.scratch(dtype, shape);
  const View real_a = as_reals(a);
  const std::string reason = add_product(
      candidate, {real_a, as_reals(with_batches_of(b, product.b)), real_a.dtype, Precision::exact},
      as_reals(results));
  add_epilogue(candidate, results, results);
  return {candidate.finish("a complex product is a real one of twice the size, on " + reason)};
}

Candidate plan_pair_apart(const Problem& problem, const Product& product) {
  CandidateBuilder candidate(problem);
  const View first = candidate.scratch(compute_dtype(product.dtype), problem.step.shape());
  const View second = candidate.scratch(first.dtype, first.layout.shape);
  Product single = product;
  single.second_b.reset();
  if (!single.scales.empty()) single.scales.pop_back();
  const std::string reason = add_product(candidate, single, first);
  single.b = product.second_b.value();
  if (!single.scales.empty()) single.scales.back() = product.scales.back();
  add_product(candidate, single, second);
  add_epilogue(candidate, first, second);
  return candidate.finish("two products run one after the other, and " + reason);
}

}  // namespace kiln
