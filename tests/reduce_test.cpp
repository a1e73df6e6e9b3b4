#include <cmath>
#include <utility>

#include "runtime/core/dtype.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

DType result_dtype(const std::string& reducer, DType dtype) {
  if (kind_of(dtype) > Kind::integer || reducer == "max" || reducer == "min") return dtype;
  return reducer == "sum" ? i64 : f32;
}

void check_reduction(const std::string& reducer, const HostArray& x, const Dims& axes,
                     const Placement& placement = {}) {
  Dims shape = x.shape;
  std::string axes_text;
  double count = 1;
  for (const Int axis : axes) {
    count *= static_cast<double>(std::exchange(shape[axis], 1));
    axes_text += std::to_string(axis) + ",";
  }
  std::vector<std::complex<long double>> totals(element_count(shape));
  if (reducer == "max" || reducer == "min") {
    totals.assign(totals.size(), reducer == "max" ? -INFINITY : INFINITY);
  }
  for_each_index(x.shape, [&](const Index& i) {
    auto& total = totals[position_of(shape, i)];
    const std::complex<long double> value = element(x, i);
    if (reducer == "sum" || reducer == "mean") {
      total += value;
    } else if (reducer == "max" ? value.real() > total.real() : value.real() < total.real()) {
      total = value;
    }
  });
  const double divisor = reducer == "mean" ? count : 1;
  const HostArray expected = tabulate(result_dtype(reducer, x.dtype), shape, [&](const Index& i) {
    return Number(totals[position_of(shape, i)]) / divisor;
  });
  // A sum of n normal numbers has partial sums of about sqrt(n).
  const double epsilon = x.dtype == f64 || x.dtype == c128 ? 2e-16 : 1e-7;
  const bool is_exact = reducer == "max" || reducer == "min";
  check_program("y = " + reducer + "(x, (" + axes_text + "), keepdims=True)", {{"x", x, placement}}, "y",
                expected, is_exact ? Tolerance{} : Tolerance{1, 20 * epsilon * std::sqrt(count) / divisor});
}

TEST_CASE("each reducer and dtype, by rows and by columns") {
  std::size_t row = 0;
  for (const std::string reducer : {"sum", "mean", "max", "min"}) {
    for (const DType dtype : sample(mixed_dtypes(), reducer == "sum" ? 1 : 3, row++)) {
      if (kind_of(dtype) == Kind::complex && (reducer == "max" || reducer == "min")) continue;
      const HostArray x = random(dtype, {3, 37, 160});
      check_reduction(reducer, x, {1});
      check_reduction(reducer, x, {2});
    }
  }
}

TEST_CASE("every set of axes") {
  const HostArray x = random(f16, {6, 8, 5, 24});
  for (unsigned set = 0; set < 16; ++set) {
    Dims axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1) != 0) axes.push_back(axis);
    }
    check_reduction("sum", x, axes);
  }
  check_reduction("sum", random(f32, {}), {});
}

TEST_CASE("short, long and split reductions") {
  const std::vector<Dims> shapes = {{1, 1},   {1, 8},     {2, 1001},  {8, 2048},   {9, 33},   {129, 64},
                                    {300, 7}, {30000, 3}, {5000, 40}, {1, 300001}, {3, 70000}};
  for (const DType dtype : sample<DType>({f32, f16, i64}, 3)) {
    for (const Dims& shape : shapes) {
      const HostArray x = random(dtype, shape);
      check_reduction("sum", x, {0});
      check_reduction("sum", x, {1});
    }
  }
}

TEST_CASE("strided and misaligned inputs") {
  const HostArray x = random(f16, {7, 20, 131});
  for (const Placement& placement :
       std::vector<Placement>{{{1, 7, 140}}, {{2720, 136, 1}}, {{-2620, 131, -1}}, {{}, 1}}) {
    for (const Dims& axes : std::vector<Dims>{{0}, {1, 2}, {0, 1, 2}}) {
      check_reduction("sum", x, axes, placement);
    }
  }
}

TEST_CASE("the mean of 100,000 f16 ones is 1 along any axis") {
  for (const Int axis : {0, 1, 2}) {
    Dims shape = {2, 2, 2};
    shape[axis] = 100000;
    check_program("y = mean(x, " + std::to_string(axis) + ")", {{"x", filled(f16, shape, 1)}}, "y",
                  filled(f16, {2, 2}, 1));
  }
}

TEST_CASE("error grows like a tree's") {
  // A running f32 sum of these is off by 4%.
  const HostArray x = filled(f32, {1 << 22}, 0.1);
  check_program("y = sum(x)", {{"x", x}}, "y", filled(f32, {}, x.real(0) * (1 << 22)), {16});
  check_program("y = sum(reshape(x, (-1, 4)), 0)", {{"x", x}}, "y", filled(f32, {4}, x.real(0) * (1 << 20)),
                {16});
}

TEST_CASE("max and min pass NaN on") {
  check_program("y = max(x)", {{"x", vector_of(f32, {2, NAN, 9, NAN})}}, "y", filled(f32, {}, NAN));
  check_program("y = max(x)", {{"x", vector_of(f32, {-INFINITY})}}, "y", filled(f32, {}, -INFINITY));
  for (const Int place : {0, 77777, 199999}) {
    HostArray x = random(f16, {200000});
    x.set(place, NAN);
    check_program("y = min(x)", {{"x", x}}, "y", filled(f16, {}, NAN));
  }
}

TEST_CASE("empty axes") {
  const Inputs inputs = {{"x", HostArray(f32, {3, 0, 4})}};
  check_program("y = sum(x, 1)", inputs, "y", filled(f32, {3, 4}, 0));
  check_program("y = sum(x)", inputs, "y", filled(f32, {}, 0));
  check_program("y = mean(x, 1)", inputs, "y", filled(f32, {3, 4}, NAN));
  check_program("y = max(x, 0)", inputs, "y", HostArray(f32, {0, 4}));
}

TEST_CASE("integers accumulate in i64") {
  const Int large = Int{1} << 62;
  check_program("y = sum(x)", {{"x", filled(i32, {5}, 2e9)}}, "y", filled(i64, {}, 1e10));
  check_program("y = sum(x)", {{"x", integers_of(i64, {large, 1})}}, "y",
                run("y = s", {{"s", large + 1}}).at("y"));
  check_program("y = mean(x)", {{"x", integers_of(i64, {large, large, large})}}, "y",
                filled(f32, {}, 0x1p62));
}

TEST_CASE("pointwise work before and after a reduction") {
  for (const Int rows : {9, 9000}) {
    const HostArray x = random(i32, {rows, 16});
    const HostArray w = random(i8, {rows, 1});
    const HostArray y = random(i64, {16});
    const HostArray expected = tabulate(i64, {16}, [&](const Index& i) {
      Number total = 0;
      for (Int row = 0; row < rows; ++row) total += element(x, {row, i[0]}) * w.at(row);
      return y.at(i[0]) + (3.0 * total);
    });
    check_program("y += s * sum(x * w, 0)", {{"x", x}, {"w", w}, {"y", y, {{-3}}}, {"s", 3}}, "y", expected);
  }
  check_program("y = sum(broadcast_to(2, (5, 300)), 1)", {}, "y", filled(i64, {5}, 600));
}

TEST_CASE("the same call gives the same bits") {
  const Inputs inputs = {{"x", random(f32, {500000})}};
  const std::string first = run("y = sum(x)", inputs).at("y").bytes;
  for (int repeat = 0; repeat < 5; ++repeat) CHECK(run("y = sum(x)", inputs).at("y").bytes == first);
}

}  // namespace
}  // namespace kiln::test
