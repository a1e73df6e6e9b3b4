// What only Hopper's kernels do. gemm_test.cpp runs them too, wherever they are candidates.
#include <cmath>

#include "tests/support/products.hpp"

namespace kiln::test {
namespace {

constexpr int kBothAlongK = 1;

TEST_CASE("each kind and order of operand, with ragged tiles and an odd number of them") {
  if (!has_hopper_or_skip()) return;
  std::size_t row = 1;
  // More steps than any pipeline has stages, and the last one short. A split takes six for each K block.
  for (const auto& [kind, k] :
       {std::pair("f16", 1168), {"f8e4m3", 1168}, {"tf32", 592}, {"split", 208}, {"f8e5m2", 1168}}) {
    for (const int transposes : sample<int>({0, 1, 2, 3}, 4, row++)) {
      check_product(kind, 272, 528, k, transposes);
    }
  }
}

TEST_CASE("integers give the exact product, and so the same on a card and on the emulator") {
  if (!has_hopper_or_skip()) return;
  for (const auto& [dtype, precision] :
       {std::pair(f16, "exact"), {f8e4m3, "exact"}, {f32, "tf32"}, {f32, "split"}}) {
    const HostArray a = small_integers(dtype, {136, 400});
    const HostArray b = small_integers(dtype, {400, 264});
    check_program(std::string("c = matmul(a, b, precision='") + precision + "')",
                  {{"a", a}, {"b", b, stored(b, true)}}, "c", product_of(a, b, {136, 264}));
  }
}

TEST_CASE("skinny products, either way round") {
  if (!has_hopper_or_skip()) return;
  for (const Int lines : {1, 7, 16, 31, 50, 100}) {
    check_product("bf16", lines, 200, 1096, kBothAlongK);
    check_product("bf16", 200, lines, 1096, kBothAlongK);
  }
  for (const int transposes : {0, 2, 3}) check_product("bf16", 24, 200, 1096, transposes);
  for (const std::string kind : {"f8e4m3", "tf32", "split"}) check_product(kind, 13, 200, 1104, kBothAlongK);
}

TEST_CASE("the two formats of fp8 mix") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(f8e4m3, {20, 144});
  const HostArray b = random(f8e5m2, {144, 72});
  check_program("c = a @ b", {{"a", a}, {"b", b, stored(b, true)}}, "c", product_of(a, b, {20, 72}),
                tolerance_for(f8e4m3, 144));
}

TEST_CASE("sums of fp8 products are promoted") {
  if (!has_hopper_or_skip()) return;
  // Beside the first product, the tensor cores' own sums would lose all that follow.
  const Int depth = 2048;
  const HostArray a = tabulate(f8e4m3, {72, depth}, [](const Index& i) {
    return i[1] == 0 ? 448 : i[1] < 128 ? 0 : 1;
  });
  check_program("c[:] = a @ a.T", {{"a", a}, {"c", HostArray(f32, {72, 72})}}, "c",
                filled(f32, {72, 72}, (448 * 448) + depth - 128));
}

TEST_CASE("a block takes several tiles, through either writer") {
  if (!has_hopper_or_skip()) return;
  // Heads that interleave, as in attention, and a B that only the outer batch axis moves.
  const HostArray a = random(bf16, {70, 4, 24, 72});
  const HostArray b = random(bf16, {70, 1, 72, 136});
  const HostArray r = random(bf16, {70, 4, 24, 136});
  const Inputs inputs = {{"a", a, {{24 * 4 * 72, 72, 4 * 72, 1}}}, {"b", b}, {"r", r}};
  const auto plus_r = [&](Number total, const Index& i) { return total + element(r, i); };
  check_program("c = a @ b", inputs, "c", product_of(a, b, r.shape), tolerance_for(bf16, 72));
  check_program("r += a @ b", inputs, "r", product_of(a, b, r.shape, plus_r), tolerance_for(bf16, 72));
}

TEST_CASE("pairs of blocks share one A between the matrices of a batch") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(bf16, {3, 1, 136, 72});
  const HostArray b = random(bf16, {4, 72, 40});
  check_program("c = a @ b", {{"a", a}, {"b", b, {{72 * 40, 1, 72}}}}, "c", product_of(a, b, {3, 4, 136, 40}),
                tolerance_for(bf16, 72));
}

TEST_CASE("a light epilogue on vectors writes into part of a wider dtype") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(f16, {136, 72});
  const HostArray b = random(f16, {72, 268});
  const HostArray rows = random(f32, {136, 1});
  const HostArray columns = random(f16, {268});
  const auto finish = [&](Number total, const Index& i) {
    return (total * 0.5) + element(rows, i) - columns.at(i[1]);
  };
  const HostArray c(f32, {136, 268});
  check_program("c[:] = (a @ b) * s + rows - columns",
                {{"a", a},
                 {"b", b, stored(b, true)},
                 {"s", 0.5},
                 {"rows", rows},
                 {"columns", columns, {{}, 1}},
                 {"c", c, stored(c, false, 4)}},
                "c", product_of(a, b, c.shape, finish, f32), tolerance_for(f16, 72));
}

TEST_CASE("a costly epilogue has outputs of two dtypes") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(bf16, {136, 72});
  const HostArray b = random(bf16, {72, 264});
  const HostArray v = random(bf16, {264});
  const auto activated = [&](Number total, const Index& i) {
    const double x = total.real() + v.real(i[1]);
    return x / (1 + std::exp(-x));
  };
  const std::string program = "_h = silu(a @ b + v); c = _h; d = cast(_h, f32)";
  const Inputs inputs = {{"a", a}, {"b", b}, {"v", v}};
  check_program(program, inputs, "c", product_of(a, b, {136, 264}, activated), tolerance_for(bf16, 72));
  check_program(program, inputs, "d", product_of(a, b, {136, 264}, activated, f32), tolerance_for(bf16, 72));
}

TEST_CASE("a split is nearer to the true product than a running sum in f32") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(f32, {72, 4096});
  const HostArray b = random(f32, {4096, 72});
  const HostArray truth = product_of(a, b, {72, 72}, {}, f64);
  const auto squared_error = [&](const std::string& precision, int candidate) {
    const HostArray c =
        run("c = matmul(a, b, precision='" + precision + "')", {{"a", a}, {"b", b}}, {.candidate = candidate})
            .at("c");
    double total = 0;
    for (Int i = 0; i < c.size(); ++i) total += std::norm(c.at(i) - truth.at(i));
    return total;
  };
  CHECK(4 * squared_error("split", 0) < squared_error("exact", kGeneral));
}

TEST_CASE("the portable option computes the same") {
  if (!has_hopper_or_skip()) return;
  const HostArray a = random(bf16, {136, 264});
  const HostArray b = random(bf16, {264, 72});
  check_close(run("c = a @ b", {{"a", a}, {"b", b}}, {.portable = true}).at("c"), product_of(a, b, {136, 72}),
              tolerance_for(bf16, 264));
}

TEST_CASE("exact shapes give the same bits") {
  if (!has_hopper_or_skip()) return;
  for (const Int m : {5, 1000}) {
    const Inputs inputs = {{"a", random(bf16, {m, 1024})}, {"b", random(bf16, {1024, 1024})}};
    check_close(run("c = a @ b", inputs, {.exact_shapes = true}).at("c"), run("c = a @ b", inputs).at("c"));
  }
}

}  // namespace
}  // namespace kiln::test
