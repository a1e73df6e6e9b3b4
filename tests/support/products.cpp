#include "tests/support/products.hpp"

#include <cmath>

#include "runtime/core/dtype.hpp"

namespace kiln::test {
namespace {

std::vector<Number> numbers_of(const HostArray& array) {
  std::vector<Number> numbers(array.size());
  for (Int i = 0; i < array.size(); ++i) numbers[i] = array.at(i);
  return numbers;
}

}  // namespace

HostArray product_of(const HostArray& a, const HostArray& b, const Dims& shape, const EpilogueFormula& finish,
                     std::optional<DType> dtype) {
  const Int n = b.shape.back();
  const Int depth = a.shape.back();
  const std::vector<Number> left = numbers_of(a);
  const std::vector<Number> right = numbers_of(b);
  const bool is_complex = kind_of(a.dtype) == Kind::complex;
  std::vector<Number> row;
  return tabulate(dtype.value_or(promote(a.dtype, a.dtype)), shape, [&](const Index& at) {
    if (at.back() == 0) {
      row.assign(n, 0);
      Index in_b = at;
      in_b.end()[-2] = 0;
      for (Int k = 0; k < depth; ++k) {
        const Number x = left[position_of(a.shape, at) + k];
        const Number* y = &right[position_of(b.shape, in_b) + (k * n)];
        // A complex product would turn a real infinity into a NaN.
        for (Int j = 0; j < n; ++j) row[j] += is_complex ? x * y[j] : x.real() * y[j].real();
      }
    }
    return finish ? finish(row[at.back()], at) : row[at.back()];
  });
}

Tolerance tolerance_for(DType dtype, Int depth, std::string_view precision) {
  // tf32 keeps 10 bits of each operand, and Hopper about 13 of a sum of up to 128 fp8 products.
  if (precision == "tf32" || is_fp8(dtype)) return {1, 3e-3 * std::sqrt(depth)};
  const double epsilon = dtype == f64 || dtype == c128 ? 2e-16 : 1e-7;
  return {1, 6 * epsilon * static_cast<double>(depth)};
}

Placement stored(const HostArray& matrix, bool is_transposed, Int padding) {
  return is_transposed ? Placement{{1, matrix.shape[0] + padding}}
                       : Placement{{matrix.shape[1] + padding, 1}};
}

void check_product(const std::string& kind, Int m, Int n, Int k, int transposes) {
  const std::string precision = kind == "tf32" || kind == "split" ? kind : "exact";
  const DType dtype = kind == precision ? f32 : parse_dtype(kind);
  const HostArray a = random(dtype, {m, k});
  const HostArray b = random(dtype, {k, n});
  check_program("c = matmul(a, b, precision='" + precision + "')",
                {{"a", a, stored(a, transposes / 2 == 1)}, {"b", b, stored(b, transposes % 2 == 1)}}, "c",
                product_of(a, b, {m, n}), tolerance_for(dtype, k, precision));
}

}  // namespace kiln::test
