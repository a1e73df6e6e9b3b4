#include <cmath>

#include "runtime/core/dtype.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

using Finish = std::function<Number(Number, const Index&)>;

// `shape` is [batch..., m, n].
HostArray product_of(const HostArray& a, const HostArray& b, const Dims& shape, const Finish& finish = {}) {
  const Int n = b.shape.back();
  const Int depth = a.shape.back();
  const HostArray wide_a = tabulate(c128, a.shape, [&](const Index& i) { return element(a, i); });
  const HostArray wide_b = tabulate(c128, b.shape, [&](const Index& i) { return element(b, i); });
  return tabulate(promote(a.dtype, a.dtype), shape, [&](const Index& at) {
    Index in_a = at;
    Index in_b = at;
    in_a.back() = in_b.end()[-2] = 0;
    Number total = 0;
    const Int first_a = depth > 0 ? position_of(a.shape, in_a) : 0;
    const Int first_b = depth > 0 ? position_of(b.shape, in_b) : 0;
    for (Int k = 0; k < depth; ++k) total += wide_a.at(first_a + k) * wide_b.at(first_b + (k * n));
    return finish ? finish(total, at) : total;
  });
}

Tolerance tolerance_for(DType dtype, Int depth, bool tf32 = false) {
  const double epsilon = dtype == f64 || dtype == c128 ? 2e-16 : 1e-7;
  return {1, tf32 ? 3e-3 * std::sqrt(depth) : 6 * epsilon * static_cast<double>(depth)};
}

Placement stored(const HostArray& matrix, bool is_transposed) {
  return is_transposed ? Placement{{1, matrix.shape[0]}} : Placement{};
}

TEST_CASE("either operand transposed, aligned or not, over ragged tiles") {
  std::size_t row = 0;
  for (const std::string kind : {"bf16", "tf32", "f16", "f32"}) {
    const DType dtype = kind == "tf32" ? f32 : parse_dtype(kind);
    for (const Int odd : {0, 1}) {
      // More than one of the largest tiles each way, and more stages of K than any pipeline holds.
      const HostArray a = random(dtype, {136 + odd, 280 + odd});
      const HostArray b = random(dtype, {280 + odd, 264 + odd});
      const HostArray expected = product_of(a, b, {136 + odd, 264 + odd});
      for (const int transposes : sample<int>({0, 1, 2, 3}, kind == "f16" || odd == 1 ? 3 : 1, row++)) {
        check_program(kind == "tf32" ? "c = matmul(a, b, precision='tf32')" : "c = a @ b",
                      {{"a", a, stored(a, transposes / 2 == 1)}, {"b", b, stored(b, transposes % 2 == 1)}},
                      "c", expected, tolerance_for(dtype, 280, kind == "tf32"));
      }
    }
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
    const HostArray a = random(f16, {m, k});
    const HostArray b = random(f16, {k, n});
    check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {m, n}), tolerance_for(f16, k));
  }
}

TEST_CASE("large f32 tiles") {
  const HostArray a = random(f32, {1500, 19});
  const HostArray b = random(f32, {19, 1412});
  check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {1500, 1412}),
                tolerance_for(f32, 19));
}

TEST_CASE("every dtype multiplies") {
  for (const DType dtype : mixed_dtypes()) {
    const HostArray a = random(dtype, {9, 5});
    const HostArray b = random(dtype, {5, 70});
    check_program("c = a @ b", {{"a", a}, {"b", b}}, "c", product_of(a, b, {9, 70}), tolerance_for(dtype, 5));
  }
}

TEST_CASE("f32 keeps all its bits unless tf32 is asked for") {
  const Inputs inputs = {{"a", filled(f32, {16, 16}, 1 + 0x1p-19)}, {"b", filled(f32, {16, 16}, 1)}};
  check_program("c = a @ b", inputs, "c", filled(f32, {16, 16}, 16 + 0x1p-15));
  check_close(run("c = matmul(a, b, precision='tf32')", inputs).at("c"), filled(f32, {16, 16}, 16),
              {0, 0x1p-15});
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
