#include "runtime/ir/steps/product_with_prologue.hpp"

namespace kiln {
namespace {

// As gemm/gemm_packed_few_rows.cuh needs them.
bool has_whole_slices(const Decoding& decoding, Int k) {
  const Int chunk = Int{16} * decoding.codes_per_byte();
  return decoding.bits >= 4 && decoding.group_size % chunk == 0 && k % (4 * chunk) == 0;
}

}  // namespace

bool ProductWithPrologue::suits(const Product& product, bool is_batch_invariant, Int most_elements) {
  const Layout b = without_repeats(product.b, 2).layout;
  const Dims a = distinct_a(product).layout.shape;
  const double elements = elements_in(a);
  const auto are_apart = [](Int of_a, Int of_b) { return of_a == 1 || of_b == 1; };
  const Int k = a.back();
  const bool can_read_b = product.decoding ? !is_batch_invariant && has_whole_slices(*product.decoding, k)
                                           : product.b.dtype == product.dtype && k % 8 == 0;
  return product.tensor_unit() == Unit::tensor_half && can_read_b && !product.grouping &&
         product.scales.empty() && elements > 0 && elements <= elements_in({kMostRows, k}) &&
         elements <= elements_in({most_elements}) && b.strides.back() == 1 &&
         std::equal(a.begin(), a.end() - 2, b.shape.begin(), b.shape.end() - 2, are_apart);
}

}  // namespace kiln
