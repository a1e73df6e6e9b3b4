// The values of arithmetic and of casts. python/test_functions.py has the other functions.
#include <cmath>
#include <limits>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

constexpr Int kLowest = std::numeric_limits<Int>::min();
constexpr Int kHighest = std::numeric_limits<Int>::max();

struct Case {
  std::string expression;
  std::function<Number(Number, Number)> value;
  double ulps;  ///< In f32 and f64. A half is allowed one.
};

void check_cases(const std::vector<Case>& cases, const HostArray& x, const HostArray& y) {
  for (const Case& c : cases) {
    const HostArray expected =
        tabulate(x.dtype, x.shape, [&](const Index& i) { return c.value(element(x, i), element(y, i)); });
    INFO(c.expression << " in " << name_of(x.dtype));
    check_close(run("z = " + c.expression, {{"x", x}, {"y", y}}).at("z"), expected,
                {is_half(x.dtype) ? 1 : c.ulps, 1e-36});
  }
}

// Random numbers, after every pair of awkward ones.
std::pair<HostArray, HostArray> real_operands(DType dtype) {
  const std::vector<double> awkward = {0, -0.0, 1, -1, 0.1, 6e-8, -7.5, 30, 60000, INFINITY, -INFINITY, NAN};
  std::pair operands = {random(dtype, {1000}), random(dtype, {1000})};
  for (std::size_t i = 0; i < awkward.size() * awkward.size(); ++i) {
    operands.first.set(static_cast<Int>(i), awkward[i / awkward.size()]);
    operands.second.set(static_cast<Int>(i), awkward[i % awkward.size()]);
  }
  return operands;
}

Case real_case(std::string expression, double (*value)(double, double), double ulps) {
  return {std::move(expression), [value](Number x, Number y) { return value(x.real(), y.real()); }, ulps};
}

TEST_CASE("arithmetic on real numbers") {
  const std::vector<Case> cases = {
      real_case(
          "x + y", [](double x, double y) { return x + y; }, 0),
      real_case(
          "x - y", [](double x, double y) { return x - y; }, 0),
      real_case(
          "x * y", [](double x, double y) { return x * y; }, 0),
      real_case(
          "x / y", [](double x, double y) { return x / y; }, 0),
      real_case(
          "-x", [](double x, double) { return -x; }, 0),
      real_case(
          "maximum(x, y)", [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }, 0),
      real_case(
          "minimum(x, y)", [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); }, 0),
      real_case(
          "relu(x)", [](double x, double) { return x < 0 ? 0 : x; }, 0),
  };
  for (const DType dtype : {f16, bf16, f32, f64}) {
    const auto [x, y] = real_operands(dtype);
    check_cases(cases, x, y);
  }
}

TEST_CASE("functions of complex numbers") {
  const std::vector<Case> cases = {{"x + y", std::plus(), 0},
                                   {"x - y", std::minus(), 0},
                                   {"x * y", std::multiplies(), 2},
                                   {"x / y", std::divides(), 5},
                                   {"exp(x)", [](Number x, Number) { return std::exp(x); }, 8},
                                   {"log(x)", [](Number x, Number) { return std::log(x); }, 8}};
  for (const DType dtype : {c64, c128}) check_cases(cases, random(dtype, {1000}), random(dtype, {1000}));
  const HostArray huge = vector_of(c64, {{3e30, 4e30}, {3e-30, -4e-30}});
  check_cases({cases[3], cases[5]}, huge, huge);
  const HostArray extremes = vector_of(c64, {{3e38, 3e38}, {4e-45, 4e-45}, 0});
  check_cases({cases[5]}, extremes, extremes);
}

TEST_CASE("integers wrap at each operation") {
  for (const DType dtype : {i8, u8, i16, i32, i64}) {
    const int bits = 8 * size_of(dtype);
    const Int top = kHighest >> (64 - bits);
    const HostArray x = integers_of(dtype, {top, -top - 1, 100, -1});
    HostArray expected(dtype, x.shape);
    for (Int i = 0; i < x.size(); ++i) {
      const auto value = static_cast<std::uint64_t>(x.integer(i));
      expected.set_integer(i, static_cast<Int>(((value + value) * value) - (0 - value) + 1));
    }
    check_program("y = (x + x) * x - -x + 1", {{"x", x}}, "y", expected);
  }
  check_program("y = (x + x) // 2", {{"x", integers_of(i8, {100})}}, "y", integers_of(i8, {-28}));
  check_program("y = relu(x)", {{"x", integers_of(i32, {-5, 5})}}, "y", integers_of(i32, {0, 5}));
  check_program("y = x / 2 + exp(x - x) + log(x // x) + gelu(x * 0)", {{"x", integers_of(i64, {-5, 8})}}, "y",
                vector_of(f32, {-1.5, 5}));
  const Inputs truths = {{"x", integers_of(boolean, {0, 0, 1, 1})},
                         {"y", integers_of(boolean, {0, 1, 0, 1})}};
  check_program("z = x + y", truths, "z", integers_of(boolean, {0, 1, 1, 1}));
  check_program("z = x * y", truths, "z", integers_of(boolean, {0, 0, 0, 1}));
}

TEST_CASE("the lowest integer is its own negative, also to what widens it") {
  for (const DType dtype : {i8, i16, i32}) {
    const double lowest = -std::ldexp(1.0, (8 * size_of(dtype)) - 1);
    const std::string narrowed = "cast(-cast(x, i64), " + std::string(name_of(dtype)) + ")";
    const std::vector<std::string> negatives = {"-x",      "0 - x",  "x * -1",         "~x + 1", "~(x - 1)",
                                                "x // -1", "abs(x)", "maximum(x, -x)", narrowed};
    std::string program;
    for (std::size_t i = 0; i < negatives.size(); ++i) {
      program += formatted(
          "_n = {1}; a{0} = cast(_n, i64); b{0} = cast(_n, f64); c{0} = (_n >> 1) * 2.0; "
          "d{0} = where(_n < 5, {2:.1f}, 0); e{0} = minimum(_n, 5) * 1.0\n",
          i, negatives[i], lowest);
    }
    for (const int candidate : {0, kGeneral}) {
      const Results results = run(program, {{"x", filled(dtype, {67}, lowest)}}, {.candidate = candidate});
      REQUIRE(results.size() == 5 * negatives.size());
      for (const auto& [name, result] : results) {
        INFO(name << " of " << name_of(dtype));
        check_close(result, filled(result.dtype, {67}, lowest));
      }
    }
  }
}

TEST_CASE("floor division and remainder") {
  for (const DType dtype : {i32, i64}) {
    const Int lowest = dtype == i32 ? std::numeric_limits<int>::min() : kLowest;
    const Inputs inputs = {{"x", integers_of(dtype, {7, -7, 7, -7, 7, lowest})},
                           {"y", integers_of(dtype, {2, 2, -2, -2, 0, -1})}};
    check_program("z = x // y", inputs, "z", integers_of(dtype, {3, -4, -4, 3, 0, lowest}));
    check_program("z = x % y", inputs, "z", integers_of(dtype, {1, 1, -1, -1, 0, 0}));
  }
  const Inputs reals = {{"x", vector_of(f64, {7.5, -7.5, 1, 1, -1})},
                        {"y", vector_of(f64, {2, 2, 0.1, 0, INFINITY})}};
  check_program("z = x // y", reals, "z", vector_of(f64, {3, -4, 9, INFINITY, -1}));
  check_program("z = x % y", reals, "z", vector_of(f64, {1.5, 0.5, 0.09999999999999995, NAN, INFINITY}));
}

TEST_CASE("casts between every pair of dtypes") {
  std::size_t row = 0;
  const std::vector<DType>& dtypes = mixed_dtypes();
  for (const DType from : dtypes) {
    const HostArray x =
        tabulate(from, {67}, [](const Index& i) { return Number(1.37, 0.5) * static_cast<double>(i[0]); });
    for (const DType to : sample(dtypes, 5, row++)) {
      INFO(name_of(from) << " to " << name_of(to));
      check_close(run("y = cast(x, " + std::string(name_of(to)) + ")", {{"x", x}}).at("y"),
                  tabulate(to, x.shape, [&](const Index& i) { return element(x, i); }));
    }
  }
}

TEST_CASE("a cast to an integer saturates, and NaN gives 0") {
  const Inputs inputs = {{"x", vector_of(f32, {NAN, INFINITY, -INFINITY, 1e30, -1e30, -1.9, 300.9, 0x1p31})}};
  constexpr Int kTop = std::numeric_limits<int>::max();
  check_program("y = cast(x, u8)", inputs, "y", integers_of(u8, {0, 255, 0, 255, 0, 0, 255, 255}));
  check_program("y = cast(x, i8)", inputs, "y", integers_of(i8, {0, 127, -128, 127, -128, -1, 127, 127}));
  check_program("y = cast(x, i32)", inputs, "y",
                integers_of(i32, {0, kTop, -kTop - 1, kTop, -kTop - 1, -1, 300, kTop}));
  check_program("y = cast(x, i64)", inputs, "y",
                integers_of(i64, {0, kHighest, kLowest, kHighest, kLowest, -1, 300, kTop + 1}));
}

TEST_CASE("a cast to a half rounds once, to nearest even") {
  const Inputs near_ties = {
      {"x", vector_of(f64, {2049, 2051, 2049 + 1e-9, 65519.999999, 65520, 0x1p-25, 0x1.000000001p-25})}};
  check_program("y = cast(x, f16)", near_ties, "y",
                vector_of(f16, {2048, 2052, 2050, 65504, INFINITY, 0, 0x1p-24}));
  const Int tie = (Int{1} << 60) + (Int{1} << 52);
  check_program("y = cast(x, bf16)", {{"x", integers_of(i64, {tie, tie + 1, -tie - 1})}}, "y",
                vector_of(bf16, {0x1p60, 0x1.02p60, -0x1.02p60}));
}

TEST_CASE("fp8 saturates, packs, and multiplies as bf16") {
  const HostArray x = vector_of(f32, {INFINITY, -1e9, 464, 0x1p-10, 0x1.1p-10, NAN});
  check_program("y = cast(cast(x, f8e4m3), f32)", {{"x", x}}, "y",
                vector_of(f32, {448, -448, 448, 0, 0x1p-9, NAN}));
  const Inputs inputs = {{"q", vector_of(f8e5m2, {57344, -0x1p-16, 3})}, {"n", integers_of(i32, {2})}};
  const Results results = run("p = pack_segments(q, n, 3, pad=1e9)[0]; d = q[::2] @ q[::2]", inputs);
  check_close(results.at("p"), vector_of(f8e5m2, {57344, -0x1p-16, 57344}));
  check_close(results.at("d"), filled(bf16, {}, 57344.0 * 57344));
}

TEST_CASE("every half widens exactly, and a copy keeps every bit") {
  for (const DType dtype : {f16, bf16}) {
    HostArray x(dtype, {65536});
    for (Int i = 0; i < x.size(); ++i) x.set_integer(i, i);
    const Results results =
        run("wide = cast(x, f32); narrow = cast(wide, " + std::string(name_of(dtype)) + "); copy = x",
            {{"x", x}});
    check_close(results.at("wide"), tabulate(f32, x.shape, [&](const Index& i) { return element(x, i); }));
    check_close(results.at("narrow"), x);
    const bool has_same_bits = results.at("copy").bytes == x.bytes;
    CHECK(has_same_bits);
  }
}

}  // namespace
}  // namespace kiln::test
