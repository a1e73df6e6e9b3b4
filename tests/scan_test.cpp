#include <limits>

#include "base/formatted.hpp"
#include "runtime/core/layout.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

HostArray scanned(const HostArray& x, DType dtype, int axis, bool is_reversed) {
  const Int stride = contiguous_layout(x.shape).strides[axis] * (is_reversed ? -1 : 1);
  std::vector<Number> totals(x.size());
  HostArray sums(dtype, x.shape);
  for (Int step = 0; step < x.size(); ++step) {
    const Int i = is_reversed ? x.size() - 1 - step : step;
    const bool is_first = step / std::abs(stride) % x.shape[axis] == 0;
    sums.set(i, totals[i] = x.at(i) + (is_first ? 0 : totals[i - stride]));
  }
  return sums;
}

TEST_CASE("cumsum runs along any axis, in both directions") {
  const HostArray x = random(i16, {3, 600, 2});
  for (const int axis : {0, 1, 2}) {
    for (const bool is_reversed : {false, true}) {
      const std::string program =
          formatted("y = cumsum(x, {}, reverse={})", axis - 3, is_reversed ? "True" : "False");
      check_program(program, {{"x", x}}, "y", scanned(x, i64, axis, is_reversed));
    }
  }
}

TEST_CASE("the tiles of a long scan look back, across several levels") {
  for (const Dims& shape : std::vector<Dims>{{20000, 32}, {300001}}) {
    const HostArray x = small_integers(f32, shape);
    check_program("y = cumsum(x, 0)", {{"x", x}}, "y", scanned(x, f32, 0, false));
  }
}

TEST_CASE("cumsum has the dtypes of sum, and adds halves in f32") {
  const auto counting = [](const Index& i) { return static_cast<double>(i[0] + 1); };
  check_program("y = cumsum(x)", {{"x", filled(f16, {5000}, 1)}}, "y", tabulate(f16, {5000}, counting));
  check_program("y = cumsum(x)", {{"x", filled(boolean, {3, 100}, 1)}}, "y", tabulate(i64, {300}, counting));
  for (const DType dtype : {f32, f64, c64, c128}) {
    const HostArray x = random(dtype, {2, 257});
    check_program("y = cumsum(x, 1)", {{"x", x}}, "y", scanned(x, dtype, 1, false),
                  {4, dtype == f32 || dtype == c64 ? 2e-5 : 1e-13});
  }
}

TEST_CASE("cumsum of nothing, of one element, and of what is not finite") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  check_program("y = cumsum(x, 1)", {{"x", random(f32, {4, 0})}}, "y", HostArray(f32, {4, 0}));
  check_program("y = cumsum(x, 0)", {{"x", filled(f32, {}, 7)}}, "y", vector_of(f32, {7}));
  check_program("y = cumsum(x)", {{"x", vector_of(f32, {1, kInfinity, 2, -kInfinity, 3})}}, "y",
                vector_of(f32, {1, kInfinity, kInfinity, NAN, NAN}));
  check_error([] { cut_of("y = cumsum(x, 2)", {"x=f32[4,4]"}); }, ErrorCode::shape, {"axis 2"});
}

TEST_CASE("cumsum takes formulas on both sides, and may write over its input") {
  CHECK(cut_of("y = cumsum(x * x, 1) / 2", {"x=f16[9,99]"}) == "scan");
  const Inputs inputs = {{"x", integers_of(i64, {1, 2, 3})}, {"i", integers_of(i32, {2, 2, 0})}};
  check_program("y = cumsum(x[i] * arange(3), reverse=True) - x", inputs, "y", integers_of(i64, {4, 3, -1}));
  const HostArray x = random(i64, {700});
  const HostArray sums = scanned(x, i64, 0, false);
  check_program("x[::-1] = cumsum(x)", {{"x", x}}, "x",
                tabulate(i64, {700}, [&](const Index& i) { return sums.at(699 - i[0]); }));
}

TEST_CASE("cumsum in C++") {
  const HostArray x = random(i32, {4, 5});
  const Tensor on_device = to_device(runtime(), x);
  check_close(to_host(runtime(), runtime().eval(cumsum(on_device, 0, true))), scanned(x, i64, 0, true));
  CHECK(runtime().eval(cumsum(on_device)).shape() == Dims{20});
}

}  // namespace
}  // namespace kiln::test
