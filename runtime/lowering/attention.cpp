#include "runtime/lowering/attention.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/binding.hpp"
#include "runtime/lowering/lambdas.hpp"
#include "runtime/lowering/segments.hpp"

namespace kiln {
namespace {

bool is_true(const Object& flag) { return !flag.is_none() && flag.as_truth(); }

// Keys and values in fp8 are read as they are, and have no say.
DType result_dtype(const AttentionArguments& given) {
  DType dtype = as_tensor(given.q.as_array()).dtype;
  for (const Object* operand : {&given.q, &given.k, &given.v}) {
    const DType own = operand->as_array().dtype;
    if (kind_of(own) != Kind::real) {
      fail(ErrorCode::dtype, "q, k and v must be real, and {} is not", operand->quoted());
    }
    dtype = promote(dtype, is_fp8(own) ? dtype : own);
  }
  return dtype;
}

// From [rows, heads, D] to a batch of one.
View as_batch(View view) {
  if (view.layout.rank() == 3) view.layout = insert_axis(permute(view.layout, {1, 0, 2}), 0);
  return view;
}

void check_operands(const AttentionArguments& given) {
  const Dims& q = given.q.array.shape;
  const Dims& k = given.k.array.shape;
  const Dims& v = given.v.array.shape;
  const bool has_ragged_queries = !given.query_lengths.is_none() || !given.query_offsets.is_none();
  if (!given.query_lengths.is_none() && !given.query_offsets.is_none()) {
    fail(ErrorCode::argument, "attention takes 'query_lengths' or 'query_offsets', and not both");
  }
  if (q.size() != (has_ragged_queries ? 3 : 4)) {
    fail(ErrorCode::shape, "q must be [batch, heads, queries, D], or with query_lengths [rows, heads, D]");
  }
  if (k.size() != 4 && (k.size() != 3 || given.lengths.is_none() || !given.pages.is_none())) {
    fail(ErrorCode::shape,
         "k must be [batch, key heads, keys, D]; with pages, [pages, key heads, page size, D]; or with "
         "lengths alone, it may be [rows, key heads, D]");
  }
  if (k.size() == 4 && given.lengths.keyword == kOffsets) {
    fail(ErrorCode::argument, "offsets are for ragged keys, of rank 3; give lengths");
  }
  if (v.size() != k.size() || !std::equal(k.begin(), k.end() - 1, v.begin())) {
    fail(ErrorCode::shape, "k and v may differ only in their last axis");
  }
  if (q.back() != k.back()) {
    fail(ErrorCode::shape, "q and k differ in their last axis: {} and {}", q.back(), k.back());
  }
  if (k[1] == 0 ? q[1] != 0 : q[1] % k[1] != 0) {
    fail(ErrorCode::shape, "the {} heads of q are not a multiple of the {} of k; heads lie along axis 1",
         q[1], k[1]);
  }
}

void check_count(const Attention& attention, std::string_view what, Int count) {
  if (count != attention.sequences) {
    fail(ErrorCode::shape, "the queries have {} sequences, but {} is for {}", attention.sequences, what,
         count);
  }
}

void add_sequences(Program& program, Attention& attention, const AttentionArguments& given,
                   std::string_view text) {
  attention.sequences = attention.q.layout.shape[0];
  if (given.q.array.shape.size() == 3) {
    const bool are_offsets = given.query_lengths.is_none();
    const Array& vector = (are_offsets ? given.query_offsets : given.query_lengths).as_array();
    attention.query_segments =
        stored_segments(program, {vector, are_offsets, text}, attention.most_queries());
    attention.sequences = attention.query_segments->count;
  }
  if (!given.pages.is_none()) {
    const Array& table = given.pages.as_array();
    if (table.shape.size() != 2) fail(ErrorCode::shape, "pages must be [batch, most pages]");
    if (table.dtype != i32 && table.dtype != i64) fail(ErrorCode::dtype, "pages must be i32 or i64");
    check_count(attention, "pages", table.shape[0]);
    attention.pages = stored_view(program, table);
  } else if (const Int batch = attention.k.layout.shape[0]; batch != 1) {
    check_count(attention, "k", batch);
  }
  const Dims& q = attention.q.layout.shape;
  const Int entries = attention.pages ? attention.pages->layout.shape[1] : 1;
  if (std::max({elements_in({q[0], q[2]}), elements_in({attention.sequences, q[1]}),
                elements_in({attention.k.layout.shape[0]}),
                elements_in({entries, attention.k.layout.shape[2]})}) > Attention::kMostRows) {
    fail(ErrorCode::limit,
         "attention takes at most 2^29 of each: queries in all, heads in all, pages, and keys of a sequence");
  }
  if (given.lengths.is_none()) return;
  const Bounds bounds = {given.lengths.as_array(), given.lengths.keyword == kOffsets, text};
  Segments keys = stored_segments(program, bounds, attention.most_keys());
  check_count(attention, bounds.are_offsets ? "offsets" : "lengths", keys.count);
  if (given.k.array.shape.size() == 4) {
    keys.room = keys.rows;
    keys.rows *= keys.count;
  }
  attention.key_segments = keys;
}

void add_formulas(Program& program, Attention& attention, const AttentionArguments& given) {
  const DType type = compute_dtype(attention.q.dtype);
  const Array scale = given.scale.is_none()
                          ? launch_scalar(1 / std::sqrt(std::max(elements_in({attention.head_size()}), 1.0)))
                          : given.scale.as_array();
  if (!scale.shape.empty()) fail(ErrorCode::shape, "scale must be a number or a tensor of rank 0");
  check_storable(scale, type);
  attention.scale = as_formula(program, scale, type);

  // Kernels evaluate formulas for whole tiles, which reach beyond the last key.
  constexpr Int kMargin = 256;
  const Int farthest = std::max(attention.most_queries(), attention.most_keys()) + kMargin;
  std::vector<Object> variables = {variable("b", i64, attention.sequences),
                                   variable("h", i64, attention.heads()), variable("i", i64, farthest),
                                   variable("j", i64, farthest)};
  if (!given.mask.is_none()) {
    const Array mask = apply_lambda(program, "mask", given.mask, variables);
    if (mask.dtype != boolean) {
      fail(ErrorCode::dtype, "mask must give a bool, and not {}; to add a bias, use score",
           name_of(mask.dtype));
    }
    attention.mask = as_formula(program, mask, boolean);
  }
  if (!given.score.is_none()) {
    variables.insert(variables.begin(), variable("s", type));
    const Array score = apply_lambda(program, "score", given.score, variables);
    if (score.dtype == boolean) fail(ErrorCode::dtype, "score must give a number; to drop keys, use mask");
    check_storable(score, type);
    attention.score = as_formula(program, score, type);
  }
}

}  // namespace

Object attention(Program& program, const AttentionArguments& given, std::string_view text) {
  const DType dtype = result_dtype(given);
  check_operands(given);
  Attention anchor = {as_batch(stored_view(program, given.q.array, dtype)),
                      as_batch(stored_view(program, given.k.array)),
                      as_batch(stored_view(program, given.v.array))};
  add_sequences(program, anchor, given, text);
  anchor.is_causal = is_true(given.causal) || !given.window.is_none();
  if (!given.window.is_none()) {
    anchor.window = std::min(given.window.as_integer(program), Attention::kMostRows);
    if (anchor.window < 1) fail(ErrorCode::argument, "window must be 1 or more; for no window, leave it out");
  }
  if (!given.sinks.is_none()) {
    const Array& sinks = given.sinks.as_array();
    if (sinks.shape != Dims{anchor.heads()}) {
      fail(ErrorCode::shape, "sinks must have one logit for each of the {} heads", anchor.heads());
    }
    check_storable(sinks, dtype);
    anchor.sinks = unrounded_view(program, sinks);
  }
  add_formulas(program, anchor, given);

  const DType type = compute_dtype(dtype);
  const Dims rows(given.q.array.shape.begin(), given.q.array.shape.end() - 1);
  std::vector<Result> results = {{type, dtype, rows}};
  results[0].shape.push_back(anchor.value_size());
  if (is_true(given.return_lse)) results.push_back({type, type, rows});
  const std::vector<Array> values = add_anchor(program, anchor, results, text);
  if (values.size() == 1) return object_of(values[0]);
  return {.form = Object::Form::tuple, .items = {object_of(values[0]), object_of(values[1])}};
}

}  // namespace kiln
