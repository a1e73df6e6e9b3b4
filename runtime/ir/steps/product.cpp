#include "runtime/ir/steps/product.hpp"

#include "runtime/ir/functions.hpp"

namespace kiln {

std::vector<std::string> Product::names() const {
  std::vector<std::string> all(second_b ? 2 : 1, grouping         ? "segment_matmul"
                                                 : scales.empty() ? "matmul"
                                                                  : "scaled_matmul");
  if (decoding) all.insert(all.begin(), "decode");
  return all;
}

Roots Product::roots() const {
  Roots all = roots_beside_a();
  all.insert(all.begin(), load_node(a));
  return all;
}

Roots Product::roots_beside_a() const {
  Roots all = {load_node(b)};
  if (second_b) all.push_back(load_node(*second_b));
  if (grouping) all.push_back(load_node(grouping->bounds));
  if (decoding) std::ranges::copy(decoding->roots(), std::back_inserter(all));
  for (const BlockScales& blocks : scales) all.push_back(load_node(blocks.values));
  return all;
}

Effort Product::effort(const Stores& stores) const {
  const double terms = elements_in(stores.front().target.layout.shape) *
                       static_cast<double>(a.layout.shape.back()) * (second_b ? 2 : 1);
  const double operations =
      ((kind_of(dtype) == Kind::complex ? 8 : 2) * terms) + formula_operations({}, 0, stores);
  Effort effort = effort_of(operations);
  if (grouping) {
    // The matrix of an empty segment is not read.
    effort.partly_read = {b, second_b.value_or(b)};
    effort.share_read = elements_in({grouping->rows}) / elements_in({grouping->count});
  }
  return effort;
}

Effort Product::effort_of(double operations) const {
  const std::optional<Unit> unit = tensor_unit();
  // The general kernel multiplies in f32, and the tensor cores keep fewer bits of these.
  const bool is_coarse = unit == Unit::tensor_tf32 || unit == Unit::tensor_fp8;
  return {.operations = operations, .tensor_unit = unit, .tolerance = is_coarse ? 4e-3 : 0};
}

std::optional<Reduction> Product::as_sum() const {
  const int rank = a.layout.rank();
  const DType type = compute_dtype(dtype);
  if (grouping || !is_plain() || size_of(type) < 4 || rank == kMaxRank) return std::nullopt;
  Dims shape = a.layout.shape;
  shape.insert(shape.end() - 1, b.layout.shape.end()[-2]);
  const auto factor = [&](View view, int new_axis) {
    view.layout = insert_axis(view.layout, new_axis);
    return convert_node(load_node(view), type);
  };
  const auto sum_with = [&](const View& right) {
    return sum_along(make_node({.form = Node::Form::call,
                                .type = type,
                                .operands = {factor(a, rank - 1), factor(right, rank - 2)},
                                .function = find_function("multiply")}),
                     shape, rank);
  };
  return second_b ? both(sum_with(b), sum_with(*second_b)) : sum_with(b);
}

std::optional<Unit> Product::tensor_unit() const {
  if (is_half(dtype)) return is_fp8(a.dtype) ? Unit::tensor_fp8 : Unit::tensor_half;
  if (dtype == i32 && a.dtype == i8 && b.dtype == i8) return Unit::tensor_int8;
  if (dtype == f64 || dtype == c128) return Unit::tensor_double;
  if (precision == Precision::exact) return std::nullopt;
  return precision == Precision::tf32 ? Unit::tensor_tf32 : Unit::tensor_split;
}

}  // namespace kiln
