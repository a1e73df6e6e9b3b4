// Row programs: in registers, in shared memory and across a cluster, by rows and by columns.
#include <cmath>

#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

using Line = std::vector<double>;

// `transform` rewrites each line of `x` along `axis`.
HostArray along(const HostArray& x, int axis, const std::function<void(Line&)>& transform) {
  HostArray result(x.dtype, x.shape);
  Dims others = x.shape;
  others[axis] = 1;
  const Int stride = contiguous_layout(x.shape).strides[axis];
  Line line(x.shape[axis]);
  for_each_index(others, [&](const Index& first) {
    const Int start = position_of(x.shape, first);
    for (Int i = 0; i < std::ssize(line); ++i) line[i] = x.real(start + (i * stride));
    transform(line);
    for (Int i = 0; i < std::ssize(line); ++i) result.set(start + (i * stride), line[i]);
  });
  return result;
}

// A running total in double would err more than the kernels do in f64.
double mean_of(const Line& line, const std::function<double(double)>& term) {
  long double total = 0;
  for (const double value : line) total += term(value);
  return static_cast<double>(total / static_cast<long double>(line.size()));
}

void softmax(Line& line) {
  const double peak = std::ranges::max(line);
  const double total =
      mean_of(line, [&](double x) { return std::exp(x - peak); }) * static_cast<double>(line.size());
  for (double& x : line) x = std::exp(x - peak) / total;
}

void check_softmax(const HostArray& x, int axis, const Placement& placement = {}) {
  const std::string over = ", " + std::to_string(axis) + ", keepdims=True)";
  check_program("_e = exp(x - max(x" + over + "); y = _e / sum(_e" + over, {{"x", x, placement}}, "y",
                along(x, axis, softmax), {size_of(x.dtype) == 2 ? 1.0 : 24.0});
}

TEST_CASE("rows of every class of length") {
  for (const DType dtype : sample<DType>({bf16, f32, f64}, 3)) {
    for (const Int length : {2, 3, 8, 24, 33, 200, 255, 257, 1024, 4099, 8192, 8200, 20001}) {
      check_softmax(random(dtype, {length < 1000 ? 37 : 3, length}), 1);
    }
  }
}

TEST_CASE("rows that lie across the fastest axis") {
  for (const Dims& shape : std::vector<Dims>{{3, 5, 64}, {2, 100, 3}, {2, 700, 72}, {1, 600, 33}}) {
    check_softmax(random(f16, shape), 1);
  }
}

TEST_CASE("rows that are padded, misaligned or reversed") {
  const HostArray x = random(f16, {5, 1000});
  for (const Placement& placement : std::vector<Placement>{{{1003, 1}}, {{}, 3}, {{1000, -1}}, {{1, 5}}}) {
    check_softmax(x, 1, placement);
  }
  for (const Int offset : {1, 7}) {
    check_program("x = x - max(x, 1, keepdims=True)", {{"x", x, {{1001, 1}, offset}}}, "x",
                  along(x, 1, [](Line& line) {
                    const double peak = std::ranges::max(line);
                    for (double& value : line) value -= peak;
                  }));
  }
}

TEST_CASE("so many short rows that a thread holds several") {
  check_softmax(random(f16, {300001, 3}), 1);
  check_softmax(random(f32, {2, 600001}), 0);
}

TEST_CASE("short odd rows, which a block collects, into an output at any address") {
  for (const DType dtype : {i8, i16, i32, i64}) {
    for (const Int length : {3, 7}) {
      const HostArray x = random(dtype, {1001, length});
      const HostArray expected = along(x, 1, [](Line& line) {
        const double peak = std::ranges::max(line);
        for (double& value : line) value = value == peak ? 1 : 0;
      });
      check_program("x[...] = x == max(x, 1, keepdims=True)", {{"x", x, {{}, length}}}, "x", expected);
    }
  }
}

TEST_CASE("short rows across a short axis, which a block collects too") {
  for (const Dims& shape : std::vector<Dims>{{90001, 8, 3}, {240001, 3, 3}, {150001, 7, 2}}) {
    const std::string program = "x[...] = x - max(x, 1, keepdims=True)";
    const HostArray x = small_integers(f16, shape);
    const Inputs inputs = {{"x", x, {{}, shape[2]}}};
    INFO(to_string(shape));
    CHECK(constant_of("kCollects", program, inputs) == 1);
    check_program(program, inputs, "x", along(x, 1, [](Line& line) {
                    const double peak = std::ranges::max(line);
                    for (double& value : line) value -= peak;
                  }));
  }
}

TEST_CASE("across the fastest axis, a thread takes many terms of few rows if merging them is costly") {
  const Inputs inputs = {{"x", HostArray(bf16, {64, 50, 1024})}};
  CHECK(constant_of("kUnroll", "y = x - logsumexp(x, 1, keepdims=True)", inputs) >= 16);
}

TEST_CASE("rows that take a cluster, and rows too long even for that", "[hopper]") {
  if (!has_hopper_or_skip()) return;
  for (const Dims& shape : std::vector<Dims>{{5, 50257}, {3, 151936}, {1, 700001}, {1, 1000000}}) {
    check_softmax(random(bf16, shape), 1);
  }
}

TEST_CASE("columns that take a cluster", "[hopper]") {
  if (!has_hopper_or_skip()) return;
  for (const Dims& shape : std::vector<Dims>{{4096, 256}, {3001, 77}, {30000, 16}}) {
    check_softmax(random(f32, shape), 0);
  }
}

TEST_CASE("a norm with a residual, a weight, and its statistics kept") {
  for (const Int length : {96, 1001, 12000}) {
    const HostArray x = random(f32, {6, length});
    const HostArray r = random(f32, x.shape);
    const HostArray w = random(f16, {length});
    const Inputs inputs = {{"x", x}, {"r", r}, {"w", w}};
    const std::string program =
        "h = x + r; m = mean(h, 1); _c = h - m[:, None]; s = sqrt(mean(_c * _c, 1, keepdims=True)); y = _c / "
        "s * w";
    const HostArray h = tabulate(f32, x.shape, [&](const Index& i) { return element(x, i) + element(r, i); });
    const HostArray m =
        along(h, 1, [](Line& line) { std::ranges::fill(line, mean_of(line, std::identity())); });
    const HostArray s = along(h, 1, [](Line& line) {
      const double mean = mean_of(line, std::identity());
      std::ranges::fill(line, std::sqrt(mean_of(line, [&](double v) { return (v - mean) * (v - mean); })));
    });
    const Results results = run(program, inputs);
    check_close(results.at("h"), h);
    check_close(results.at("m"), tabulate(f32, {6}, [&](const Index& i) { return element(m, {i[0], 0}); }),
                {1, 1e-7});
    check_close(results.at("s"), tabulate(f32, {6, 1}, [&](const Index& i) { return element(s, i); }), {4});
    check_program(program, inputs, "y",
                  tabulate(f32, x.shape,
                           [&](const Index& i) {
                             return (element(h, i) - element(m, i)) / element(s, i) * element(w, i);
                           }),
                  {8, 1e-6});
  }
}

TEST_CASE("every kind of reducer in one row program") {
  const HostArray x = vector_of(f32, {3, 9, 1, 9, 3});
  check_program("y = (arange(5) - argmax(x)) * var(x) + any(x) + 0 * logsumexp(x)", {{"x", x}}, "y",
                vector_of(f32, {-10.2, 1, 12.2, 23.4, 34.6}), {4});
}

TEST_CASE("a row is reduced over several axes") {
  const HostArray x = random(i16, {4, 6, 5, 8});
  check_program("y = x - min(x, (0, 2, 3), keepdims=True)", {{"x", x}}, "y",
                tabulate(i16, x.shape, [&](const Index& i) {
                  double least = INFINITY;
                  for_each_index({4, 5, 8}, [&](const Index& j) {
                    least = std::min(least, element(x, {j[0], i[1], j[1], j[2]}).real());
                  });
                  return element(x, i) - least;
                }));
}

TEST_CASE("a value for each row that is updated in place, and then used") {
  for (const Int rows : {1, 4}) {
    check_program("r += sum(x, 1, keepdims=True); y = x * r",
                  {{"x", filled(f32, {rows, 1000}, 1)}, {"r", filled(f32, {rows, 1}, 5)}}, "y",
                  filled(f32, {rows, 1000}, 1005));
  }
}

TEST_CASE("a reduction beside a copy of its reversed rows") {
  const HostArray x = random(u8, {3, 4099});
  check_program("m = max(x, 1, keepdims=True); y = x + 0", {{"x", x, {{-4099, 1}}}}, "y", x);
}

TEST_CASE("a maximum and a sum of powers share one reading of rows that the chip cannot hold") {
  HostArray x = random(f32, {60000, 8});
  const std::vector<double> firsts = {80, INFINITY, NAN, -INFINITY};
  for (Int column = 0; column < std::ssize(firsts); ++column) x.set(8000 + column, firsts[column]);
  for (Int row = 0; row < x.shape[0]; ++row) x.set((row * 8) + 4, -INFINITY);
  REQUIRE(cut_of("y = softmax(x, 0)", {"x=f32[60000,8]"}) == "reduce elementwise +workspace");
  check_program("y = softmax(x, 0)", {{"x", x}}, "y", along(x, 0, softmax), {128});
  check_softmax(random(f16, {70001, 24}), 0);
}

TEST_CASE("a sum of powers that is shifted by some other maximum is left as it is") {
  const Dims shape = {120000, 2, 2};
  const HostArray x = tabulate(f32, shape, [](const Index& i) { return static_cast<double>(i[1]); });
  const auto check_sums = [&](const std::string& difference, const std::vector<Number>& exponents) {
    const HostArray expected = tabulate(
        f32, {2, 2}, [&](const Index& i) { return 120000.0 * std::exp(exponents[(i[0] * 2) + i[1]]); });
    check_program("y = sum(exp(" + difference + "), 0)", {{"x", x}, {"a", 2.0}, {"b", 3.0}}, "y", expected,
                  {16});
  };
  check_sums("x - max(x, 0).T", {0, -1, 1, 0});
  check_sums("x * 2 - max(x * 3, 0)", {0, 0, -1, -1});
  check_sums("x * a - max(x * b, 0)", {0, 0, -1, -1});
  check_sums("x - max(x[:, ::-1], 0)", {-1, -1, 1, 1});
  check_sums("x * 2 - max(x * 2, 0)", {0, 0, 0, 0});
}

}  // namespace
}  // namespace kiln::test
