#include "runtime/ir/steps/product_with_prologue.hpp"

namespace kiln {

bool ProductWithPrologue::suits(const Product& product, Int most_elements) {
  const Layout b = without_repeats(product.b, 2).layout;
  const Dims a = distinct_a(product).layout.shape;
  const double elements = elements_in(a);
  const auto are_apart = [](Int of_a, Int of_b) { return of_a == 1 || of_b == 1; };
  const Int k = b.shape.back();
  return product.tensor_unit() == Unit::tensor_half && product.b.dtype == product.dtype &&
         !product.grouping && product.is_plain() && k % 8 == 0 && elements > 0 &&
         elements <= elements_in({kMostRows, k}) && elements <= elements_in({most_elements}) &&
         b.strides.back() == 1 &&
         std::equal(a.begin(), a.end() - 2, b.shape.begin(), b.shape.end() - 2, are_apart);
}

}  // namespace kiln
