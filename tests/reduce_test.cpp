#include <cmath>
#include <numeric>
#include <utility>

#include "runtime/core/dtype.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

using Wide = std::complex<long double>;
using Terms = std::vector<Wide>;

Wide sum_of(const Terms& terms) { return std::accumulate(terms.begin(), terms.end(), Wide()); }
Wide mean_of(const Terms& terms) { return sum_of(terms) / static_cast<long double>(terms.size()); }

Wide reduced(const std::string& reducer, Terms terms) {
  const auto real = [](Wide term) { return term.real(); };
  const auto best = reducer.ends_with("max") ? std::ranges::max_element(terms, {}, real)
                                             : std::ranges::min_element(terms, {}, real);
  if (reducer == "max" || reducer == "min") return *best;
  if (reducer.starts_with("arg")) return best - terms.begin();
  if (reducer == "sum" || reducer == "mean") return reducer == "sum" ? sum_of(terms) : mean_of(terms);
  const Wide mean = mean_of(terms);
  for (Wide& term : terms) term = reducer == "logsumexp" ? std::exp(term) : std::norm(term - mean);
  if (reducer == "logsumexp") return std::log(sum_of(terms));
  return reducer == "var" ? mean_of(terms) : std::sqrt(mean_of(terms));
}

DType result_dtype(const std::string& reducer, DType dtype) {
  if (reducer == "max" || reducer == "min") return dtype;
  if (reducer.starts_with("arg")) return i64;
  if (kind_of(dtype) <= Kind::integer) return reducer == "sum" ? i64 : f32;
  if (kind_of(dtype) == Kind::complex && (reducer == "var" || reducer == "std")) {
    return dtype == c64 ? f32 : f64;
  }
  return promote(dtype, dtype);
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
  std::vector<Terms> rows(element_count(shape));
  for_each_index(x.shape, [&](const Index& i) { rows[position_of(shape, i)].emplace_back(element(x, i)); });
  const HostArray expected = tabulate(result_dtype(reducer, x.dtype), shape, [&](const Index& i) {
    return Number(reduced(reducer, rows[position_of(shape, i)]));
  });
  // A sum of n normal numbers has partial sums of about sqrt(n).
  const double error = 20 * (x.dtype == f64 || x.dtype == c128 ? 2e-16 : 1e-7) * std::sqrt(count);
  Tolerance tolerance = {size_of(expected.dtype) == 2 ? 1.0 : 8.0};
  if (reducer == "sum" || reducer == "mean") tolerance = {1, reducer == "sum" ? error : error / count};
  if (reducer == "max" || reducer == "min") tolerance = {};
  check_program("y = " + reducer + "(x, (" + axes_text + "), keepdims=True)", {{"x", x, placement}}, "y",
                expected, tolerance);
}

TEST_CASE("each reducer and dtype, by rows and by columns") {
  std::size_t row = 0;
  for (const std::string reducer :
       {"sum", "mean", "max", "min", "argmax", "argmin", "var", "std", "logsumexp"}) {
    const bool takes_complex = reducer == "sum" || reducer == "mean" || reducer == "var" || reducer == "std";
    for (const DType dtype : sample(mixed_dtypes(), reducer == "sum" ? 2 : 7, row++)) {
      if (kind_of(dtype) == Kind::complex && !takes_complex) continue;
      const HostArray x = random(dtype, {3, 37, 160});
      check_reduction(reducer, x, {1});
      check_reduction(reducer, x, {2});
    }
  }
}

TEST_CASE("reducers that keep more than one number, peeled, split and over scattered axes") {
  for (const std::string reducer : {"argmax", "var", "logsumexp"}) {
    check_reduction(reducer, random(bf16, {3, 70001}), {1}, {{}, 3});
    check_reduction(reducer, random(f32, {50, 6, 41}), {0, 2}, {{1, 2050, 50}});
  }
}

TEST_CASE("so many short rows that a thread takes several") {
  check_reduction("sum", random(f16, {300001, 3}), {1});
  check_reduction("argmin", random(f32, {2, 600001}), {0});
  check_reduction("max", random(f16, {40001, 64}), {1});
}

TEST_CASE("the lanes of short rows share out their epilogues") {
  for (const Int length : {27, 32, 256}) {
    const Int rows = (6'000'000 / length) + 1;
    const HostArray x = small_integers(f16, {rows, length});
    const HostArray z = small_integers(f16, {rows});
    const Inputs inputs = {{"x", x}, {"z", z}};
    CHECK(constant_of("kSharesEpilogues", "y = max(x, 1) * z", inputs) == 1);
    check_program("y = max(x, 1) * z", inputs, "y", tabulate(f16, {rows}, [&](const Index& i) {
                    double peak = x.real(i[0] * length);
                    for (Int j = 1; j < length; ++j) peak = std::max(peak, x.real((i[0] * length) + j));
                    return peak * z.real(i[0]);
                  }));
  }
}

TEST_CASE("a large input that lies across the others is transposed first") {
  const std::string program = "y = sum(x * permute(z, (2, 0, 1)), 1)";
  const HostArray x = small_integers(f32, {105, 101, 100});
  const HostArray z = small_integers(f16, {101, 100, 105});
  CHECK(cut_of(program, {"x=f32[105,101,100]", "z=f16[101,100,105]"}) == "tiled reduce +workspace");
  check_program(program, {{"x", x}, {"z", z}}, "y", tabulate(f32, {105, 100}, [&](const Index& i) {
                  Number total = 0;
                  for (Int j = 0; j < 101; ++j) {
                    total += element(x, {i[0], j, i[1]}) * element(z, {j, i[1], i[0]});
                  }
                  return total;
                }));
}

TEST_CASE("a thin fastest axis, kept or reduced") {
  for (const std::string reducer : {"sum", "argmin"}) {
    check_reduction(reducer, random(f16, {2, 90000, 3}), {1});
    check_reduction(reducer, random(f16, {130, 5, 12, 3}), {0, 3});
  }
}

TEST_CASE("a thin reduction's workspace is small beside its input") {
  for (const std::string reducer : {"max", "sum", "var"}) {
    for (const Int steps : {64, 256, 1024}) {
      const Signature signature =
          signature_from("y = " + reducer + "(x, (0, 2))", {"x=i8" + to_string({steps, 1000000, 3})});
      CHECK(plan(signature, target_for(90)).workspace_bytes <= steps * 3000000 / 16);
    }
  }
}

TEST_CASE("the first of equal extremes wins") {
  check_program("y = argmax(x)", {{"x", filled(f32, {1000000}, 7)}}, "y", filled(i64, {}, 0));
  check_program("y = argmin(x[::-1])", {{"x", vector_of(f32, {0, 1, -0.0, 1})}}, "y", filled(i64, {}, 1));
  check_program("y = argmax(x)", {{"x", filled(f32, {4}, -INFINITY)}}, "y", filled(i64, {}, 0));
}

TEST_CASE("the first of many equal extremes wins, however threads share them") {
  const auto with_ties = [](const Dims& shape) {
    HostArray x = random(bf16, shape);
    for (Int i = 0; i < element_count(shape); ++i) x.set(i, std::min(x.real(i), 2.0));
    return x;
  };
  check_reduction("argmax", with_ties({5, 40001}), {1});
  check_reduction("argmax", with_ties({3000, 64}), {0});
  check_reduction("argmax", with_ties({300, 99}), {1}, {{99, -1}});
  check_reduction("argmax", with_ties({64, 256}), {0, 1}, {{1, 64}});
}

TEST_CASE("long rows, which a pair of blocks shares where there are clusters", "[hopper]") {
  if (!has_hopper_or_skip()) return;
  for (const auto& [reducer, length] : {std::pair<std::string, Int>{"argmin", 80000}, {"var", 70001}}) {
    const Signature signature =
        signature_from("y = " + reducer + "(x, 1)", {"x=f16" + to_string({60, length})});
    CHECK(plan(signature, target_for(90)).steps.front().launches.front().cluster == 2);
    check_reduction(reducer, random(f16, {60, length}), {1});
  }
}

TEST_CASE("a split reduction into a row of its own input") {
  check_program("x[0] = sum(x, 0)", {{"x", filled(i32, {50000, 4}, 1)}}, "x",
                tabulate(i32, {50000, 4}, [](const Index& i) { return i[0] == 0 ? 50000.0 : 1.0; }));
}

TEST_CASE("a variance far from zero") {
  for (const Int count : {3, 300000}) {
    const HostArray x =
        tabulate(f32, {count}, [](const Index& i) { return 1e6 + static_cast<double>(i[0] % 3); });
    check_program("y = var(x)", {{"x", x}}, "y", filled(f32, {}, 2.0 / 3), {8});
  }
  const Inputs inputs = {{"x", integers_of(i32, {2000000000, 2000000002, 2000000004})}};
  check_program("y = std(x, correction=1)", inputs, "y", filled(f32, {}, 2));
  check_program("y = var(x, correction=5)", inputs, "y", filled(f32, {}, INFINITY));
  check_program("y = var(x)", {{"x", vector_of(f32, {INFINITY})}}, "y", filled(f32, {}, NAN));
}

TEST_CASE("logsumexp at the ends of the range") {
  const HostArray x =
      vector_of(f32, {1e30, 1e30, -INFINITY, -INFINITY, INFINITY, 100, -INFINITY, 5, NAN, INFINITY});
  check_program("y = logsumexp(reshape(x, (5, 2)), 1)", {{"x", x}}, "y",
                vector_of(f32, {1e30, -INFINITY, INFINITY, 5, NAN}));
}

TEST_CASE("prod, any and all") {
  check_program("y = prod(x)", {{"x", integers_of(i8, {100, -100, 100, 100, 100})}}, "y",
                filled(i64, {}, -1e10));
  check_program("y = prod(x)", {{"x", vector_of(c64, {{0, 1}, {0, 2}, {3, 0}})}}, "y", filled(c64, {}, -6));
  check_program("y = prod(x)", {{"x", vector_of(f16, {60000, 60000, 0x1p-20})}}, "y",
                filled(f16, {}, 3.6e9 * 0x1p-20));
  const Inputs inputs = {{"x", vector_of(f32, {0, -0.0, 0, NAN, 0.5, 2})}};
  check_program("y = any(reshape(x, (3, 2)), 1)", inputs, "y", integers_of(boolean, {0, 1, 1}));
  check_program("y = all(reshape(x, (3, 2)), 1)", inputs, "y", integers_of(boolean, {0, 0, 1}));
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
  check_program("y = argmax(x)", {{"x", vector_of(f32, {2, NAN, 9, NAN})}}, "y", filled(i64, {}, 1));
  check_program("y = argmin(x)", {{"x", vector_of(f32, {2, NAN, 9, NAN})}}, "y", filled(i64, {}, 1));
  check_program("y = max(x)", {{"x", vector_of(f32, {-INFINITY})}}, "y", filled(f32, {}, -INFINITY));
  for (const Int place : {0, 77777, 199999}) {
    HostArray x = random(f16, {200000});
    x.set(place, NAN);
    check_program("y = min(x)", {{"x", x}}, "y", filled(f16, {}, NAN));
    x.set(199999, NAN);
    check_program("y = argmax(x)", {{"x", x}}, "y", filled(i64, {}, static_cast<double>(place)));
  }
}

TEST_CASE("empty axes") {
  const Inputs inputs = {{"x", HostArray(f32, {3, 0, 4})}};
  check_program("y = sum(x, 1)", inputs, "y", filled(f32, {3, 4}, 0));
  check_program("y = sum(x)", inputs, "y", filled(f32, {}, 0));
  check_program("y = mean(x, 1)", inputs, "y", filled(f32, {3, 4}, NAN));
  check_program("y = prod(x, 1)", inputs, "y", filled(f32, {3, 4}, 1));
  check_program("y = any(x, 1)", inputs, "y", filled(boolean, {3, 4}, 0));
  check_program("y = all(x, 1)", inputs, "y", filled(boolean, {3, 4}, 1));
  check_program("y = var(x, 1)", inputs, "y", filled(f32, {3, 4}, NAN));
  check_program("y = logsumexp(x, 1)", inputs, "y", filled(f32, {3, 4}, -INFINITY));
  check_error([&] { run("y = argmin(x, 1)", inputs); }, ErrorCode::shape, {"empty axis"});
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

TEST_CASE("C++ expressions name each reduction") {
  const Tensor x = to_device(runtime(), vector_of(f32, {1, 3, -2, 2}));
  const auto value_of = [](const Expr& expr) { return to_host(runtime(), runtime().eval(expr)).real(0); };
  CHECK(value_of(prod(x) + argmax(x, {0}) * 100 + argmin(x) * 1000) == 2088);
  CHECK(value_of(cast(any(x > 2), i32) - cast(all(x > 0), i32)) == 1);
  CHECK(value_of(var(x) + kiln::std(x * 0) + logsumexp(x.slice(0, 1, 2))) == 6.5);
}

TEST_CASE("sixteen axes that do not collapse") {
  HostArray x = filled(f32, Dims(16, 2), 0);
  x.set(1, 9);
  check_program("y = argmax(x.T)", {{"x", x}}, "y", filled(i64, {}, 1 << 15));
  check_program("y = sum(x.T, ())[1]", {{"x", x}}, "y", tabulate(f32, Dims(15, 2), [](const Index& i) {
                  return std::ranges::count(i, 0) == 15 ? 9.0 : 0.0;
                }));
}

}  // namespace
}  // namespace kiln::test
