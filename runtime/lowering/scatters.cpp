// Scatters that combine. The indices are sorted, which makes each place's values a segment. A reduction by
// segments then adds them in a fixed order, and takes as long however they are skewed. Single elements do not
// repay the sort, so their sums are a histogram with weights.
#include <numeric>

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/indexing.hpp"
#include "runtime/lowering/order.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/lowering/scans.hpp"
#include "runtime/lowering/shapes.hpp"

namespace kiln {
namespace {

constexpr Function kCheckedBin = {
    "checked_bin", 4, "checked_bin<{T}>({operands})", Kind::integer, Kind::integer, "functions/indices.cuh"};

struct Combiner {
  std::string_view reducer;
  std::string_view function;
};

constexpr Combiner kAdd = {"Sum", "add"};
constexpr Combiner kMax = {"Max", "maximum"};
constexpr Combiner kMin = {"Min", "minimum"};

// As a vector, in which a bad index is `bins`.
Array bins_of(Program& program, const Array& index, Int bins, bool counts_from_end, std::string_view text) {
  const Array flat = kept_small(program, flattened(program, index));
  const DType type = bins < Int{1} << 32 ? u32 : i64;
  return {call_node(kCheckedBin, type,
                    {convert_node(flat.node, i64), scalar_node(bins), scalar_node(counts_from_end ? bins : 0),
                     reporter_node(text)}),
          type, flat.shape};
}

// Moves the `count` axes that start at `from`, so that they start at `to`.
Array with_axes_moved(Program& program, const Array& x, int from, int count, int to) {
  Dims order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + std::min(from, to), order.begin() + (from > to ? from : from + count),
              order.begin() + std::max(from, to) + count);
  return viewed(program, x, [&](const Layout& layout) { return permute(layout, order); });
}

// The other elements keep their bits: to add an empty sum would change a -0, and to widen might a NaN.
Array changed_where(const Array& is_changed, const Array& table, const Array& updated) {
  const DType dtype = table.dtype;
  return {call_node(*find_function("where"), dtype,
                    {converted(is_changed, boolean), converted(updated, dtype), converted(table, dtype)}),
          dtype, table.shape};
}

// A scatter along axis 0 of `table`.
class Scatter {
 public:
  // `values` has a row for each of `bins`.
  Scatter(Program& program, Combiner combiner, Array table, const Array& bins, const Array& values,
          std::string_view text)
      : program_(program), combiner_(combiner), table_(std::move(table)), text_(text) {
    const auto [keys, order] = sorted(program, bins, 0, false, bins.shape[0], text, bits_below(rows() + 1));
    keys_ = keys;
    values_ = permuted(program, values, order);
  }

  /// A new tensor. Each of its rows is a segment.
  Array result() const {
    const Array offsets = searched(program_, keys_, ramp(rows() + 1), false, text_);
    Array updated = combined(table_, offsets);
    if (kind_of(table_.dtype) < Kind::real) return updated;
    const auto bounds = [&](Int first) {
      return as_column(program_, sliced(program_, offsets, 0, first, first + rows()), table_.rank());
    };
    return changed_where(apply(program_, "less", {bounds(0), bounds(1)}), table_, updated);
  }

  /// Writes only the rows that are named. Each distinct index is a segment, and any spare segments come last.
  void update_in_place() const {
    const Int count = keys_.shape[0];
    const auto call = [&](std::string_view name, std::vector<Array> operands) {
      return apply(program_, name, std::move(operands));
    };
    const Array differs = call("not_equal", {keys_, rolled(program_, keys_, 0, 1)});
    const Array numbers =
        prefix_sums(program_, call("logical_and", {differs, ramp(count)}), keys_.dtype, text_);
    const Int segments = std::min(count, rows());
    const Array offsets = searched(program_, numbers, ramp(segments + 1), false, text_);
    const Array starts = sliced(program_, offsets, 0, 0, segments);
    const Array owners = call("where", {call("less", {starts, launch_scalar(count)}),
                                        gathered(program_, keys_, 0, starts, {}), launch_scalar(rows())});
    const Array named = gathered(program_, table_, 0, owners, {});
    // No row is named twice, so each thread reads what it alone writes.
    const NodePtr updated = combined(named, offsets).node;
    program_.steps.push_back({{}, {{updated, named.node->view}}});
  }

 private:
  Int rows() const { return table_.shape[0]; }
  static Array ramp(Int count) { return positions_along({count}, 0); }

  Array combined(const Array& rows, const Array& offsets) const {
    const Array totals =
        segment_fold(program_, combiner_.reducer, values_, {offsets, true, text_}, table_.dtype);
    return {apply(program_, combiner_.function, {rows, totals}).node, table_.dtype, rows.shape};
  }

  Program& program_;
  Combiner combiner_;
  Array table_;
  std::string_view text_;
  Array keys_;
  Array values_;
};

// `table` with each of `values` added at its bin, where a histogram does that sooner than a Scatter.
std::optional<Array> by_histogram(Program& program, const Array& table, const Array& bins,
                                  const Array& values, std::string_view text) {
  const bool is_integer = kind_of(table.dtype) == Kind::integer;
  // Real sums round differently in the two, and sizes decide between them.
  const bool is_free_real = compute_dtype(table.dtype) == f32 && !program.is_batch_invariant;
  if (program.is_for_any_size || element_count({table.shape.begin() + 1, table.shape.end()}) != 1 ||
      !(is_integer || is_free_real)) {
    return std::nullopt;
  }
  const DType type = is_integer ? i64 : f32;
  const NodePtr weight = convert_node(kept_small(program, flattened(program, values)).node, type);
  const Histogram histogram = {bins.node, bins.shape[0], table.shape[0], weight};
  if (!histogram.suits_atomics()) return std::nullopt;
  program.depends_on_size = true;
  const Array totals =
      reshaped(program, add_anchor(program, histogram, {type, type, {histogram.bins}}, text), table.shape);
  if (is_integer) return apply(program, "add", {table, cast(totals, table.dtype)});
  return changed_where(totals, table, apply(program, "add", {table, totals}));
}

// With a row for each index. `values` broadcasts to the shape of x[..., index, ...].
Array rows_of(Program& program, const Array& values, const Array& x, int axis, const Array& index) {
  check_storable(values, x.dtype);
  Dims shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), index.shape.begin(), index.shape.end());
  const Array whole = broadcast(program, cast(values, compute_dtype(x.dtype)), shape);
  shape = x.shape;
  shape.erase(shape.begin() + axis);
  shape.insert(shape.begin(), element_count(index.shape));
  return reshaped(program, with_axes_moved(program, whole, axis, index.rank(), 0), shape);
}

// An integer that is beyond `dtype` must not wrap before it is compared.
Array saturated(Program& program, const Array& values, DType dtype) {
  if (kind_of(dtype) != Kind::integer || (values.dtype == dtype && !values.is_scalar)) return values;
  check_storable(values, dtype);
  const Int highest =
      is_unsigned(dtype) ? -1 : std::numeric_limits<Int>::max() >> (64 - (8 * size_of(dtype)));
  const Array raised = apply(program, "maximum", {values, cast(constant(~highest), dtype)});
  return apply(program, "minimum", {raised, cast(constant(highest), dtype)});
}

Object lower_scatter(const Call& call, Combiner combiner) {
  Program& program = call.program;
  const Array x = as_tensor(call.array(0));
  const bool compares = combiner.reducer != kAdd.reducer;
  if (compares) check_ordered(x);
  const Array index = as_index(program, call.arguments[1]);
  const int axis = call.axis(3, x.rank(), 0);
  const Array values =
      rows_of(program, compares ? saturated(program, call.array(2), x.dtype) : call.array(2), x, axis, index);
  const Array table = kept_small(program, with_axes_moved(program, x, axis, 1, 0));
  const Array bins = bins_of(program, index, x.shape[axis], true, call.text);
  if (const auto sums = compares ? std::nullopt : by_histogram(program, table, bins, values, call.text)) {
    return object_of(with_axes_moved(program, *sums, 0, 1, axis));
  }
  const Scatter scatter(program, combiner, table, bins, values, call.text);
  Object result = object_of(with_axes_moved(program, scatter.result(), 0, 1, axis));
  if (is_plain_load(*x.node)) {
    result.update = {broadcast_to(x.node->view, x.shape), [scatter] { scatter.update_in_place(); }};
  }
  return result;
}

Array lower_bincount(const Call& call) {
  Program& program = call.program;
  const Array index = as_index(program, call.arguments[0]);
  const Int length = call.integer(1);
  if (length < 0) fail(ErrorCode::shape, "length is {}, and cannot be negative", length);
  const Array bins = bins_of(program, index, length, false, call.text);
  if (!call.has(2)) {
    return add_anchor(program, Histogram{bins.node, bins.shape[0], length}, {i64, i64, {length}}, call.text);
  }
  const Array weights = as_tensor(call.array(2));
  const Array zeros = broadcast(program, cast(constant(0), sum_dtype(weights.dtype)), {length});
  const Array values = rows_of(program, weights, zeros, 0, index);
  if (auto sums = by_histogram(program, zeros, bins, values, call.text)) return *sums;
  return Scatter(program, kAdd, zeros, bins, values, call.text).result();
}

}  // namespace

Builtins scatter_builtins() {
  const std::vector<std::string_view> parameters = {"x", "index", "values", "axis"};
  return {{"scatter_add", parameters, 3, nullptr, [](const Call& call) { return lower_scatter(call, kAdd); }},
          {"scatter_max", parameters, 3, nullptr, [](const Call& call) { return lower_scatter(call, kMax); }},
          {"scatter_min", parameters, 3, nullptr, [](const Call& call) { return lower_scatter(call, kMin); }},
          {"bincount", {"x", "length", "weights"}, 2, lower_bincount}};
}

}  // namespace kiln
