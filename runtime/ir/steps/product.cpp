#include "runtime/ir/steps/product.hpp"

#include "runtime/ir/functions.hpp"

namespace kiln {

std::optional<Reduction> Product::as_sum() const {
  const int rank = a.layout.rank();
  if (grouping || kind_of(a.dtype) < Kind::real || rank == kMaxRank) return std::nullopt;
  const DType type = compute_dtype(a.dtype);
  const auto factor = [&](View view, int new_axis) {
    view.layout = insert_axis(view.layout, new_axis);
    return convert_node(load_node(view), type);
  };
  const NodePtr term = make_node({.form = Node::Form::call,
                                  .type = type,
                                  .operands = {factor(a, rank - 1), factor(b, rank - 2)},
                                  .function = find_function("multiply")});
  Dims shape = a.layout.shape;
  shape.insert(shape.end() - 1, b.layout.shape.end()[-2]);
  return sum_along(term, shape, rank);
}

}  // namespace kiln
