#include "runtime/kernels/gemm/decoder.hpp"

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/gemm/repack.hpp"

namespace kiln {
namespace {

// Weights that lie in one group, as far as any stage reaches.
int run_of(const Decoding& decoding) {
  return element_count(decoding.groups) == 1 ? 128 : power_of_two_in(decoding.group_size, 128);
}

// Returns the bytes that it moves.
double add_decoding_launch(CandidateBuilder& candidate, const Decoding& decoding, const View& codes,
                           const View& weights) {
  constexpr int kThreads = 256;
  constexpr int kUnroll = 4;
  constexpr int kWidth = 8;
  const Dims& shape = weights.layout.shape;
  const Dims matrices = {product_of({shape.begin(), shape.end() - 2}), shape.end()[-2], shape.back()};
  LaunchBuilder builder(candidate, "gemm/decode_weights", kThreads);
  builder.define("kUnroll", kUnroll);
  add_decoder(builder, decoding, codes.dtype, weights.dtype);
  builder.add_space("chunks", matrices, kWidth);
  const View bytes =
      reshaped(codes, codes.layout.shape, {matrices[0], matrices[1], codes.layout.shape.back()});
  builder.define_type("Codes", builder.add_operand("codes", bytes, {decoding.bits}));
  builder.add_tensor("weights", {weights.buffer, weights.dtype, {{}, {}, weights.layout.offset}});
  builder.finish({name_of(weights.dtype)}, ceil_div(element_count(shape) / kWidth, Int{kThreads} * kUnroll));
  return static_cast<double>(distinct_bytes(codes) + distinct_bytes(weights));
}

}  // namespace

void add_decoder(LaunchBuilder& builder, const Decoding& decoding, DType codes, DType half) {
  const Problem& problem = builder.candidate().problem();
  const bool has_shared = !decoding.shared.front().empty();
  Dims shape = decoding.rows;
  shape.insert(shape.end(), decoding.groups.begin(), decoding.groups.end());
  // A formula needs a value, and the axes need a view.
  const Roots unused = {load_node({kPositions, i32, {}})};
  std::vector<Formula> formulas;
  formulas.reserve(decoding.shared.size());
  Views views;
  for (const Roots& values : decoding.shared) {
    formulas.push_back(Formula::of_value(has_shared ? values : unused, shape, problem.input_order(),
                                         has_shared ? decoding.shared_pattern() : "{}"));
    std::ranges::copy(views_in({&formulas.back()}), std::back_inserter(views));
  }
  const auto first_of_groups = static_cast<int>(decoding.rows.size());
  add_axis(views, first_of_groups, 1);
  const int group_rank = problem.collapse(views, first_of_groups, static_cast<int>(shape.size()) + 1);
  const int row_rank = problem.collapse(views, 0, first_of_groups);
  const Dims& extents = views.front()->layout.shape;

  const bool is_narrow = !problem.is_general && fits_32_bits(views) && elements_in(decoding.rows) < 0x1p30 &&
                         elements_in(decoding.groups) * static_cast<double>(decoding.group_size) < 0x1p30;
  const int bits = is_narrow ? 32 : 64;

  builder.define_type("DecoderIndex", is_narrow ? i32 : i64);
  builder.define_type("Half", half);
  builder.define_type("Code", codes);
  builder.define_type("EntryValue", decoding.entry->type);
  builder.define("kBits", decoding.bits);
  builder.define("kInPairs", decoding.is_in_pairs ? 1 : 0,
                 "whether two weights at once, as halves, give the bits of f32");
  const Decoding::Linear linear = decoding.linear.value_or(Decoding::Linear());
  builder.define("kIsLinear", decoding.linear ? 1 : 0,
                 "whether an entry is its code plus a constant, and needs no table");
  builder.define("kFlip", linear.flip);
  builder.define("kOffset", linear.offset);
  const auto is_plain = [](const View& view) { return view.buffer != kPositions && !view.lookup; };
  builder.define("kPrefetched", std::ranges::find_if_not(formulas.front().inputs, is_plain) -
                                    formulas.front().inputs.begin());
  builder.define("kHasCodebook", with_tables({decoding.entry}).size() > 1 ? 1 : 0);
  builder.define("kHasShared", has_shared ? 1 : 0);
  builder.define("kRun", problem.is_general ? Decoding::kSlice : run_of(decoding));
  builder.define("kMatrices", std::ssize(formulas));
  builder.define("kRowRank", row_rank);
  builder.define("kGroupRank", group_rank);
  builder.add_formula("decoder.entry_formula", "EntryFormula", decoding.entry);
  builder.add_formula("decoder.weight_formula", "WeightFormula", decoding.weight);
  builder.add_space("decoder.rows", {extents.begin(), extents.begin() + row_rank}, 1, bits);
  builder.add_space("decoder.groups", {extents.begin() + row_rank, extents.end()}, 1, bits);
  builder.add_divisor("decoder.group_size", decoding.group_size, bits);
  for (int i = 0; const Formula& formula : formulas) {
    builder.add_formula(formatted("decoder.shared_formulas[{}]", i++), "SharedFormula", formula, {1});
  }
}

int shared_value_bytes(const Decoding& decoding, int rows, int k) {
  return rows * (std::max(k / run_of(decoding), 1) | 1) * 4 *
         static_cast<int>(decoding.shared.front().size());
}

Candidate plan_decoded_first(const Problem& problem, const Product& product) {
  CandidateBuilder candidate(problem);
  Product plain = product;
  plain.decoding.reset();
  double bytes = 0;
  const auto decode = [&](View& operand, std::size_t matrix) {
    Decoding own = product.decoding.value();
    own.shared = {own.shared[matrix]};
    const View codes = without_repeats(operand, 2);
    Dims distinct = codes.layout.shape;
    Dims all = operand.layout.shape;
    distinct.back() = all.back() = product.a.layout.shape.back();
    const View weights = candidate.scratch(product.dtype, distinct);
    bytes += add_decoding_launch(candidate, own, codes, weights);
    operand = broadcast_to(weights, all);
  };
  decode(plain.b, 0);
  if (plain.second_b) decode(*plain.second_b, 1);
  const auto [reason, microseconds] = candidate.add_step({plain, problem.step.stores, problem.step.text});
  return candidate.finish("the weights are decoded once, and " + reason,
                          microseconds + streaming_microseconds(bytes, problem.target));
}

Candidates plan_packed(const Problem& problem, ProductShape shape, Offer offer) {
  const auto has_rows_of_chunks = [&](const View& operand) {
    return operand.layout.strides.back() == 1 && is_k_major(operand) &&
           has_whole_chunks(problem.program, shape, operand, kWidestAccess);
  };
  if (!problem.target.features.has_mma || !has_rows_of_chunks(shape.b)) return {};
  Repacker repacker(problem);
  if (!has_rows_of_chunks(shape.a)) shape.a = repacker.copy(shape.a, true);
  Candidates candidates;
  if (problem.target.features.has_wgmma) candidates = plan_gemm_packed(repacker.rest(), shape, offer);
  if (candidates.empty()) candidates = plan_gemm_packed_mma(repacker.rest(), shape);
  return candidates;
}

}  // namespace kiln
