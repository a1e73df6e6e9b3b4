#include "runtime/ir/steps/product_with_prologue.hpp"

namespace kiln {

bool ProductWithPrologue::suits(const Product& product) {
  const Layout b = without_repeats(product.b, 2).layout;
  const double elements = elements_in(product.a.layout.shape);
  const Int k = b.shape.back();
  return product.tensor_unit() == Unit::tensor_half && !product.grouping && product.is_plain() &&
         k % 8 == 0 && elements > 0 && elements <= elements_in({kMostRows, k}) && elements <= kMostElements &&
         b.strides.back() == 1 && element_count(b.shape) == b.shape.end()[-2] * k;
}

}  // namespace kiln
