#include <cmath>

#include "runtime/core/dtype.hpp"
#include "tests/support/products.hpp"

namespace kiln::test {
namespace {

TEST_CASE("either operand transposed, aligned or not, over ragged tiles") {
  std::size_t row = 0;
  for (const std::string kind : {"bf16", "tf32", "f16", "f32"}) {
    for (const Int odd : {0, 1}) {
      for (const int transposes : sample<int>({0, 1, 2, 3}, kind == "f16" || odd == 1 ? 3 : 1, row++)) {
        // More than one of the largest tiles each way, and more stages of K than the portable pipelines hold.
        check_product(kind, 136 + odd, 264 + odd, 280 + odd, transposes);
      }
    }
  }
}

TEST_CASE("f64 and bytes on the tensor cores, in any order") {
  for (const int transposes : {0, 1, 2, 3}) {
    check_product("f64", 136 + (transposes % 2), 134, 70 + (transposes / 2), transposes);
  }
  for (const auto& [m, transposes] : {std::pair<Int, int>{136, 1}, {144, 2}, {13, 1}}) {
    const HostArray a = random(i8, {m, 1168});
    const HostArray b = random(i8, {1168, 272});
    const Inputs inputs = {{"a", a, stored(a, transposes / 2 == 1)},
                           {"b", b, stored(b, transposes % 2 == 1)}};
    check_program("c = matmul(a, b, dtype=i32)", inputs, "c", product_of(a, b, {m, 272}, {}, i32));
  }
}

TEST_CASE("an epilogue pairs the columns of two matrices, whichever way they lie") {
  for (const auto& [m, n, is_along_k] : {std::tuple<Int, Int, bool>{136, 200, true},
                                         {136, 136, false},
                                         {13, 201, true},
                                         {13, 200, false},
                                         {200, 40, true},
                                         {1, 72, true}}) {
    const HostArray x = random(bf16, {m, 280});
    const HostArray g = random(bf16, {280, n});
    const HostArray u = random(bf16, {280, n});
    const HostArray second = product_of(x, u, {m, n}, {}, f64);
    const auto combined = [&](Number first, const Index& at) { return first - (2.0 * element(second, at)); };
    check_program("c = x @ g - 2 * (x @ u)",
                  {{"x", x}, {"g", g, stored(g, is_along_k)}, {"u", u, stored(u, is_along_k)}}, "c",
                  product_of(x, g, {m, n}, combined), tolerance_for(bf16, Int{3} * 280));
  }
}

TEST_CASE("aligned rows that end within a chunk") {
  const HostArray a = random(f16, {20, 67});
  const HostArray b = random(f16, {67, 13});
  check_program("c = a @ b", {{"a", a, {{72, 1}}}, {"b", b, {{16, 1}}}}, "c", product_of(a, b, {20, 13}),
                tolerance_for(f16, 67));
}

TEST_CASE("small, thin and tall products") {
  for (const auto& [m, n, k] : std::vector<std::array<Int, 3>>{
           {1, 1, 1}, {1, 72, 64}, {72, 1, 8}, {16, 8, 1}, {64, 64, 64}, {5, 6, 1000}, {2200, 264, 8}}) {
    check_product("f16", m, n, k, 0);
  }
  check_product("f32", 20, 136, 300, 1);
  check_product("f32", 136, 20, 300, 2);
}

TEST_CASE("a long K is shared out, and the epilogue follows the sum") {
  const HostArray a = random(f32, {2, 9, 700});
  const HostArray b = random(f32, {700, 12});
  const HostArray c = random(f32, {2, 9, 12});
  const auto plus_c = [&](Number total, const Index& i) { return total + element(c, i); };
  check_program("c += a @ b", {{"a", a}, {"b", b}, {"c", c}}, "c", product_of(a, b, c.shape, plus_c),
                tolerance_for(f32, 700));
}

TEST_CASE("the last stretch of K may be short, in wide tiles and in narrow ones") {
  for (const auto& [m, n, transposes] : {std::tuple(136, 264, 3), {8, 392, 2}, {392, 24, 0}}) {
    const HostArray a = small_integers(f16, {m, 1064});
    const HostArray b = small_integers(f16, {1064, n});
    const Inputs inputs = {{"a", a, stored(a, transposes / 2 == 1)},
                           {"b", b, stored(b, transposes % 2 == 1)}};
    const Options options = {.candidate = candidate_that("stretches", "c = a @ b", inputs)};
    check_close(run("c = a @ b", inputs, options).at("c"), product_of(a, b, {m, n}));
  }
}

TEST_CASE("the tail of a product has its own part of the epilogue") {
  const Int tiles = device_target().nominal_sms + 1;
  for (const Dims& shape : {Dims{2, (256 * tiles) - 8}, Dims{(128 * tiles) - 3, 2}}) {
    const HostArray a = small_integers(f16, {shape[0], 512});
    const HostArray b = small_integers(f16, {512, shape[1]});
    const std::string program = "c = a @ b + (arange(a.shape[0])[:, None] + arange(b.shape[1])) % 7";
    const Inputs inputs = {{"a", a}, {"b", b, stored(b, true)}};
    const auto plus_place = [](Number total, const Index& i) {
      return total + static_cast<double>((i[0] + i[1]) % 7);
    };
    check_close(run(program, inputs, {.candidate = candidate_that("the last", program, inputs)}).at("c"),
                product_of(a, b, shape, plus_place));
  }
}

TEST_CASE("the rows of a product reduce in its epilogue, whatever lies beyond its edge") {
  const HostArray a = small_integers(f16, {133, 72});
  const HostArray b = small_integers(f16, {72, 1993});
  const HostArray scores = product_of(a, b, {133, 1993});
  HostArray places(i64, {133});
  for (Int row = 0; row < 133; ++row) {
    Int best = 0;
    for (Int column = 0; column < 1993; ++column) {
      if (element(scores, {row, column}).real() < element(scores, {row, best}).real()) best = column;
    }
    places.set(row, static_cast<double>(best));
  }
  const Inputs inputs = {{"a", a}, {"b", b, stored(b, true)}};
  CHECK(candidate_that("epilogue reduces", "y = argmin(a @ b, 1)", inputs) < 2);
  check_program("y = argmin(a @ b, 1)", inputs, "y", places);
}

TEST_CASE("fp8 multiplies, with a batch that repeats one operand") {
  const HostArray a = random(f8e4m3, {2, 1, 12, 35});
  const HostArray b = random(f8e5m2, {3, 35, 20});
  check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {2, 3, 12, 20}),
                tolerance_for(f8e4m3, 35));
  const HostArray line = random(f8e5m2, {35, 1});
  const HostArray repeats = tabulate(f8e5m2, {35, 20}, [&](const Index& i) { return element(line, i); });
  check_program("c = a @ b", {{"a", a}, {"b", repeats, {{1, 0}}}}, "c",
                product_of(a, repeats, {2, 1, 12, 20}), tolerance_for(f8e4m3, 35));
  check_program("c = a[..., :0] @ b[:, :0]", {{"a", a}, {"b", b}}, "c", filled(bf16, {2, 3, 12, 20}, 0));
}

TEST_CASE("operands that run backwards or repeat a line") {
  const HostArray a = random(f16, {2, 24, 40});
  const HostArray line = random(f16, {40, 1});
  const HostArray b = tabulate(f16, {40, 16}, [&](const Index& i) { return element(line, i); });
  for (const Dims& strides : {Dims{-960, 40, 1}, Dims{960, -40, 1}, Dims{960, 40, -1}}) {
    check_program("c = a @ b", {{"a", a, {strides}}, {"b", b, {{1, 0}}}}, "c", product_of(a, b, {2, 24, 16}),
                  tolerance_for(f16, 40));
  }
}

TEST_CASE("every dtype multiplies") {
  for (const DType dtype : mixed_dtypes()) {
    const HostArray a = random(dtype, {9, 5});
    const HostArray b = random(dtype, {5, 70});
    check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {9, 70}), tolerance_for(dtype, 5));
  }
}

TEST_CASE("narrow integers are loaded four at a time") {
  for (const DType dtype : {i8, i16, boolean}) {
    const HostArray a = random(dtype, {9, 20});
    const HostArray b = random(dtype, {20, 72});
    check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {9, 72}));
  }
}

TEST_CASE("f32 keeps all its bits unless tf32 is asked for") {
  const Inputs inputs = {{"a", filled(f32, {16, 16}, 1 + 0x1p-19)}, {"b", filled(f32, {16, 16}, 1)}};
  check_program("c = a @ b", inputs, "c", filled(f32, {16, 16}, 16 + 0x1p-15));
  check_close(run("c = matmul(a, b, precision='tf32')", inputs).at("c"), filled(f32, {16, 16}, 16),
              {0, 0x1p-15});
}

TEST_CASE("a split keeps all the bits of f32, at both ends of its range") {
  const std::vector<double> values = {1 + 0x1p-23, -0x1.fffffep127, 0x1.555556p-100, 0x1.7f7f7ep0, 0};
  const HostArray a =
      tabulate(f32, {16, 16}, [&](const Index& i) { return values[(i[0] + i[1]) % values.size()]; });
  const HostArray identity = tabulate(f32, {16, 16}, [](const Index& i) { return i[0] == i[1] ? 1 : 0; });
  for (const std::string operands : {"a, i", "i, a"}) {
    check_program("c = matmul(" + operands + ", precision='split')", {{"a", a}, {"i", identity}}, "c", a);
  }
}

TEST_CASE("a split treats infinities and NaN as f32 does") {
  // One term to a result: each of these by each. 1 - 2^-20 has pieces of both signs.
  const std::vector<Number> values = {INFINITY, -INFINITY, NAN, 0, 1, -(1 - 0x1p-20), 0x1p-60, 0x1p60, -3};
  const HostArray a = tabulate(f32, {9, 1}, [&](const Index& i) { return values[i[0]]; });
  const HostArray b = tabulate(f32, {1, 9}, [&](const Index& i) { return values[i[1]]; });
  check_program("c = matmul(a, b, precision='split')", {{"a", a}, {"b", b}}, "c", product_of(a, b, {9, 9}),
                {1});
}

TEST_CASE("batches broadcast") {
  const std::vector<std::array<Dims, 3>> rows = {{{{3, 20, 16}, {3, 16, 24}, {3, 20, 24}}},
                                                 {{{3, 20, 16}, {16, 24}, {3, 20, 24}}},
                                                 {{{2, 1, 5, 16}, {3, 16, 8}, {2, 3, 5, 8}}},
                                                 {{{4, 1, 16}, {4, 16, 8}, {4, 1, 8}}}};
  for (const auto& [left, right, shape] : rows) {
    const HostArray a = random(bf16, left);
    const HostArray b = random(bf16, right);
    check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, shape), tolerance_for(bf16, 16));
  }
}

TEST_CASE("vectors and mixed dtypes") {
  const Inputs inputs = {
      {"v", vector_of(f16, {1, 2})},
      {"m", tabulate(i32, {2, 2}, [](const Index& i) { return static_cast<double>((2 * i[0]) + i[1]); })}};
  check_program("y = v @ m", inputs, "y", vector_of(f16, {4, 7}));
  check_program("y = m @ v", inputs, "y", vector_of(f16, {2, 8}));
  check_program("y = v @ v[::-1]", inputs, "y", filled(f16, {}, 4));
}

TEST_CASE("an epilogue sees unrounded sums, and may update its output") {
  const HostArray a = random(bf16, {70, 48});
  const HostArray b = random(bf16, {48, 88});
  const HostArray bias = random(bf16, {88});
  const HostArray c = random(bf16, {70, 88});
  const auto finish = [&](Number total, const Index& i) {
    return element(c, i) + std::max(total.real() + bias.real(i[1]), 0.0);
  };
  for (const Placement& placement : {Placement{}, Placement{{1, 70}}}) {
    check_program("c += relu(a @ b + bias)", {{"a", a}, {"b", b}, {"bias", bias}, {"c", c, placement}}, "c",
                  product_of(a, b, c.shape, finish), tolerance_for(bf16, 48));
  }
}

TEST_CASE("K = 0 gives zeros with the epilogue applied") {
  for (const DType dtype : {f16, f32}) {
    check_program("c = a @ b + 2", {{"a", HostArray(dtype, {5, 0})}, {"b", HostArray(dtype, {0, 8})}}, "c",
                  filled(dtype, {5, 8}, 2));
  }
}

TEST_CASE("ones with a leading dimension of 65, one element off") {
  const HostArray ones = filled(f16, {64, 64}, 1);
  check_program("c = a @ b", {{"a", ones, {{65, 1}, 1}}, {"b", ones, {{65, 1}, 1}}}, "c",
                filled(f16, {64, 64}, 64));
}

}  // namespace
}  // namespace kiln::test
