#include "tests/support/reference.hpp"

#include <cmath>
#include <iomanip>

#include "runtime/core/dtype.hpp"
#include "tests/support/catch.hpp"

namespace kiln::test {
namespace {

double unit_in_last_place(DType dtype, double magnitude) {
  const auto unit = [&](int fraction_bits, int lowest_exponent) {
    return std::ldexp(1.0, std::max(std::ilogb(magnitude), lowest_exponent) - fraction_bits);
  };
  if (is_fp8(dtype)) return dtype == f8e4m3 ? unit(3, -6) : unit(2, -14);
  if (is_half(dtype)) return dtype == f16 ? unit(10, -14) : unit(7, -126);
  return dtype == f32 || dtype == c64 ? unit(23, -126) : unit(52, -1022);
}

bool is_same(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }

bool is_close(const HostArray& actual, const HostArray& expected, Int i, Tolerance tolerance) {
  if (kind_of(actual.dtype) <= Kind::integer) return actual.integer(i) == expected.integer(i);
  const Number got = actual.at(i);
  const Number wanted = expected.at(i);
  if (is_same(got.real(), wanted.real()) && is_same(got.imag(), wanted.imag())) return true;
  const double magnitude = std::abs(wanted);
  return std::isfinite(magnitude) &&
         std::abs(got - wanted) <=
             (tolerance.ulps * unit_in_last_place(actual.dtype, magnitude)) + tolerance.absolute;
}

}  // namespace

void for_each_index(const Dims& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size());
  for (Int left = element_count(shape); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Int position_of(const Dims& shape, const Index& index) {
  Int position = 0;
  auto at = index.end() - std::ssize(shape);
  for (const Int extent : shape) position = (position * extent) + (*at++ % extent);
  return position;
}

HostArray tabulate(DType dtype, const Dims& shape, const std::function<Number(const Index&)>& value) {
  HostArray array(dtype, shape);
  Int position = 0;
  for_each_index(shape, [&](const Index& index) { array.set(position++, value(index)); });
  return array;
}

HostArray vector_of(DType dtype, const std::vector<Number>& values) {
  return tabulate(dtype, {std::ssize(values)}, [&](const Index& i) { return values[i[0]]; });
}

HostArray integers_of(DType dtype, const Dims& values) {
  HostArray array(dtype, {std::ssize(values)});
  for (Int i = 0; i < array.size(); ++i) array.set_integer(i, values[i]);
  return array;
}

HostArray filled(DType dtype, const Dims& shape, Number value) {
  return tabulate(dtype, shape, [&](const Index&) { return value; });
}

HostArray random(DType dtype, const Dims& shape) {
  static unsigned seed = 0;
  return random_array(dtype, shape, ++seed);
}

HostArray small_integers(DType dtype, const Dims& shape) {
  const HostArray drawn = random(i32, shape);
  HostArray array(dtype, shape);
  for (Int i = 0; i < array.size(); ++i) array.set(i, static_cast<double>(drawn.integer(i) % 5));
  return array;
}

void check_close(const HostArray& actual, const HostArray& expected, Tolerance tolerance) {
  REQUIRE(to_string(actual.dtype, actual.shape) == to_string(expected.dtype, expected.shape));
  Int wrong = 0;
  Int first = 0;
  for (Int i = actual.size(); i-- > 0;) {
    if (is_close(actual, expected, i, tolerance)) continue;
    ++wrong;
    first = i;
  }
  if (wrong > 0) {
    FAIL_CHECK(wrong << " of " << actual.size() << " are wrong. Element " << first << " is "
                     << std::setprecision(17) << actual.at(first) << " and should be " << expected.at(first));
  }
}

}  // namespace kiln::test
