// Sorting, selecting and searching.
#include "runtime/lowering/order.hpp"

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/call.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

// Among the last few steps, and with no write to its inputs since. The scheduler could not share the two
// where a step between them reads the first.
const Step* find_equal(const Program& program, const Sort& sort) {
  constexpr Int kFarthest = 32;
  const std::vector<View> inputs = views_of(sort.term);
  const auto is_input = [&](const Store& store) {
    return std::ranges::any_of(inputs,
                               [&](const View& view) { return program.may_overlap(view, store.target); });
  };
  const auto settings = [](const Sort& of) {
    return std::tie(of.shape, of.axis, of.is_descending, of.count);
  };
  for (Int i = std::ssize(program.steps) - 1; i >= std::max<Int>(std::ssize(program.steps) - kFarthest, 0);
       --i) {
    const Step& step = program.steps[i];
    if (std::ranges::any_of(step.stores, is_input)) break;
    const auto* other = std::get_if<Sort>(&step.anchor);
    if (other != nullptr && settings(*other) == settings(sort) && are_equal(other->term, sort.term)) {
      return &step;
    }
  }
  return nullptr;
}

Sorted whole_sort(const Call& call) {
  const auto [x, axis] = call.along_axis(1, -1);
  return sorted(call.program, x, axis, call.truth(2), x.shape[axis], call.text);
}

Object lower_topk(const Call& call) {
  const auto [x, axis] = call.along_axis(2, -1);
  const Int k = call.integer(1);
  if (k < 0 || k > x.shape[axis]) {
    fail(ErrorCode::shape, "k is {}, and must be from 0 to the extent of axis {}, {}", k, axis,
         x.shape[axis]);
  }
  const auto [values, indices] = sorted(call.program, x, axis, call.truth(3, true), k, call.text);
  return {.form = Object::Form::tuple, .items = {object_of(values), object_of(indices)}};
}

Array lower_searchsorted(const Call& call) {
  if (call.array(0).rank() != 1) fail(ErrorCode::shape, "a must be a vector");
  const std::string side = call.has(2) ? call.arguments[2].string : "left";
  if (side != "left" && side != "right") fail(ErrorCode::name, R"(side must be "left" or "right")");
  return searched(call.program, as_tensor(call.array(0)), call.array(1), side == "right", call.text);
}

}  // namespace

Sorted sorted(Program& program, const Array& x, int axis, bool is_descending, Int count,
              std::string_view text, int bits) {
  check_ordered(x);
  const Sort sort = {kept_small(program, x).node, x.shape, axis, is_descending, count, bits};
  Dims shape = x.shape;
  shape[axis] = count;
  if (const Step* earlier = find_equal(program, sort)) {
    return {{load_node(earlier->stores[0].target), x.dtype, shape}, array_of(earlier->stores[1].target)};
  }
  const std::vector<Result> results = {{sort.term->type, x.dtype, shape}, {i64, i64, shape}};
  const std::vector<Array> arrays = add_anchor(program, sort, results, text);
  return {arrays[0], arrays[1]};
}

// The values are compared as `<` would compare them.
Array searched(Program& program, const Array& table, const Array& values, bool is_right,
               std::string_view text) {
  check_ordered(table);
  check_ordered(values);
  DType type = values.is_scalar ? promote_with_scalar(table.dtype, kind_of(values.dtype))
                                : promote(table.dtype, values.dtype);
  if (values.is_scalar && kind_of(table.dtype) <= Kind::integer && type != u64) {
    type = kind_of(type) == Kind::real ? f64 : i64;
  }
  const Search search = {unrounded_view(program, table),
                         converted(fitted(program, values, values.shape), compute_dtype(type)), values.shape,
                         is_right};
  Array places = add_anchor(program, search, {i64, i64, values.shape}, text);
  if (!values.is_scalar || type != u64) return places;
  // A negative scalar has wrapped, and belongs before any u64.
  return apply(program, "where", {apply(program, "less", {values, constant(0)}), constant(0), places});
}

Builtins order_builtins() {
  return {
      {"sort", {"x", "axis", "descending"}, 1, [](const Call& call) { return whole_sort(call).values; }},
      {"argsort", {"x", "axis", "descending"}, 1, [](const Call& call) { return whole_sort(call).indices; }},
      {"topk", {"x", "k", "axis", "largest"}, 2, nullptr, lower_topk},
      {"searchsorted", {"a", "v", "side"}, 2, lower_searchsorted}};
}

}  // namespace kiln
