// The order of effects, where rounding happens, and what scalars mean.
#include <cmath>

#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

HostArray counting(DType dtype, Int size) {
  return tabulate(dtype, {size}, [](const Index& i) { return static_cast<double>(i[0]); });
}

TEST_CASE("a statement reads all its inputs before it writes") {
  const HostArray shifted =
      tabulate(i32, {100000}, [](const Index& i) { return static_cast<double>(std::max<Int>(i[0] - 1, 0)); });
  check_program("x[1:] = x[:-1]", {{"x", counting(i32, 100000)}}, "x", shifted);

  const HostArray x = random(i32, {150, 150});
  const auto check_update = [&](const std::string& program, const std::function<Number(Int, Int)>& value) {
    check_program(program, {{"x", x}}, "x",
                  tabulate(i32, x.shape, [&](const Index& i) { return value(i[0], i[1]); }));
  };
  const auto at = [&](Int row, Int column) { return element(x, {row, column}); };
  const auto row_times_column = [&](Int row, Int column) {
    Number total = 0;
    for (Int k = 0; k < 150; ++k) total += at(row, k) * at(k, column);
    return total;
  };
  check_update("x += x.T", [&](Int r, Int c) { return at(r, c) + at(c, r); });
  check_update("x -= x[0]", [&](Int r, Int c) { return at(r, c) - at(0, c); });
  check_update("x = x[::-1]", [&](Int r, Int c) { return at(149 - r, c); });
  check_update("x[:] = x @ x", row_times_column);
  check_update("x[0] = (x @ x)[0]", [&](Int r, Int c) { return r == 0 ? row_times_column(0, c) : at(r, c); });
}

TEST_CASE("arguments that share memory are read before they are written") {
  const Int size = 50000;
  const Tensor x = to_device(runtime(), counting(i32, size));
  const Tensor other = to_device(runtime(), counting(i32, size));
  // The first call leaves a plan for separate tensors behind, which the others must not reuse.
  runtime().run("a = b + 0", {{"a", x.slice(0, 4, size)}, {"b", other.slice(0, 4, size)}});
  runtime().run("a = b + 0", {{"a", x.slice(0, 4, size)}, {"b", x.slice(0, 4, size)}});
  runtime().run("a = b + 0", {{"a", x.slice(0, 4, size)}, {"b", x.slice(0, 0, size - 4)}});
  check_close(to_host(runtime(), x), tabulate(i32, {size}, [](const Index& i) {
                return static_cast<double>(i[0] < 4 ? i[0] : i[0] - 4);
              }));

  const Outputs outputs = runtime().run("_old = b; a = 7; y = _old + b", {{"a", other}, {"b", other}});
  check_close(to_host(runtime(), outputs.at("y")),
              tabulate(i32, {size}, [](const Index& i) { return static_cast<double>(i[0] + 7); }));
}

TEST_CASE("a temporary is a value and never an alias") {
  const Inputs inputs = {{"x", integers_of(i32, {1, 2, 3})}};
  check_program("_t = x; x = 0; y = _t", inputs, "y", integers_of(i32, {1, 2, 3}));
  check_program("_s = sum(x); x = 0; y = _s + 1", inputs, "y", filled(i64, {}, 7));
  check_program("_t = x; _u = _t; _t[1] = 9; y = _t + _u * 10 + x * 100", inputs, "y",
                integers_of(i32, {111, 229, 333}));
  check_program("_t = x * 2; _t[1:] = _t[:-1]; _t[0] = 0; y = _t", inputs, "y", integers_of(i32, {0, 2, 4}));
}

TEST_CASE("a temporary keeps its value through any number of writes beside it") {
  std::string program = "_t = x[0] * 2";
  for (int i = 0; i < 40; ++i) program += "; x[1] += 1";
  check_close(run(program + "; x[0] = 0; y = _t + x", {{"x", integers_of(i32, {5, 0})}}).at("y"),
              integers_of(i32, {10, 50}));
}

TEST_CASE("a long formula gives the same values in every kind of kernel") {
  const HostArray x = random(i64, {40, 40});
  const auto hashed = [](Int value, Int seed) {
    for (int i = 0; i < 12; ++i) value = ((((value * 48271) + seed) % 1009) + 1009) % 1009;
    return value;
  };
  std::string hash;
  for (int i = 0; i < 12; ++i) hash += "; _t = (_t * 48271 + (n + 1)) % 1009";
  const auto at = [&](Int row, Int column) { return hashed(x.integer((40 * row) + column), 4); };
  const auto row_sum = [&](Int row) {
    Int total = 0;
    for (Int column = 0; column < 40; ++column) total += at(row, column);
    return total;
  };
  const auto check = [&](const std::string& first, const std::string& last, const Dims& shape,
                         const auto& value) {
    INFO(first << last);
    const Inputs inputs = {{"x", x}, {"n", 3}, {"one", integers_of(i32, {40})}};
    check_close(run(first + hash + "; " + last, inputs).at("y"), tabulate(i64, shape, [&](const Index& i) {
                  return static_cast<double>(value(i[0], i.back()));
                }));
  };
  check("_t = x", "z = _t * 2; w = x; y = _t", {40, 40}, at);
  check("_t = x", "y = sum(_t, 1)", {40}, [&](Int row, Int) { return row_sum(row); });
  check("_t = x", "y = _t - sum(_t, 1, keepdims=True)", {40, 40},
        [&](Int r, Int c) { return at(r, c) - row_sum(r); });
  check("_t = x.T", "z = _t; y = segment_sum(_t, one)", {1, 40}, [&](Int, Int row) { return row_sum(row); });
  check("_t = max(x[:, :1], 1)", "y = _t", {40}, [&](Int row, Int) { return at(row, 0); });
}

TEST_CASE("under fast math a row's largest term still cancels") {
  const HostArray x = tabulate(f32, {8, 64}, [&, normal = random(f32, {8, 64})](const Index& i) {
    return 9000.0 * element(normal, i);
  });
  for (const std::string program : {"y = sum(softmax(x * s), 1)", "y = sum(exp(log_softmax(x * s + 3)), 1)",
                                    "m = max(x * s, 1, keepdims=True); y = max(exp(x * s - m), 1)",
                                    "y = logsumexp(x * s, 1) / max(x * s, 1)"}) {
    INFO(program);
    check_close(run(program, {{"x", x}, {"s", 1234567.1}}, {.fast_math = true}).at("y"), filled(f32, {8}, 1),
                {8});
  }
  // 4097 squared takes 25 bits.
  const Inputs inputs = {{"x", filled(f32, {1}, 4097)}};
  for (const bool is_fast : {false, true}) {
    const Results results =
        run("y = x * x - 16785408; z = 16785408 - x ** 2", inputs, {.fast_math = is_fast});
    check_close(results.at("y"), filled(f32, {1}, is_fast ? 1 : 0));
    check_close(results.at("z"), filled(f32, {1}, is_fast ? -1 : 0));
  }
}

TEST_CASE("results near the ends of the range do not overflow on the way") {
  for (const auto& [dtype, size] : {std::pair(f32, 1e18), {f32, 1.8e19}, {f32, 1e-17}, {f64, 1.3e154}}) {
    for (const Int count : {2, 1000, 100000}) {
      const HostArray x =
          tabulate(dtype, {count}, [&, far = size](const Index& i) { return i[0] % 2 == 0 ? far : -far; });
      // The variations with few threads add long chains of terms, which err by up to 14 ulps.
      check_program("y = var(x)", {{"x", x}}, "y", filled(dtype, {}, size * size), {16});
    }
  }
  const Results quotients =
      run("y = a / b", {{"a", vector_of(c64, {{2e38, 2e38}, {3e38, 3e38}, {1e-44, 1e-44}, {6, 0}})},
                        {"b", vector_of(c64, {{2e38, 2e38}, {2, 2}, {1e-44, -1e-44}, {3e38, 3e38}})}});
  check_close(quotients.at("y"), vector_of(c64, {{1, 0}, {1.5e38, 0}, {0, 1}, {1e-38, -1e-38}}), {2});

  const Results roots = run("y = x ** 0.5; z = x ** -0.5; s = signbit(x[1] ** 0.5)",
                            {{"x", vector_of(f32, {-HUGE_VAL, -0.0, -4, 4})}});
  check_close(roots.at("y"), vector_of(f32, {HUGE_VAL, 0, NAN, 2}));
  check_close(roots.at("z"), vector_of(f32, {0, HUGE_VAL, NAN, 0.5}), {2});
  check_close(roots.at("s"), filled(boolean, {}, 0));
}

TEST_CASE("several targets take a tuple's values from before the statement") {
  const Results results = run("a, b = b, a; _t, y, a[0] = a + b, a, 0; z = _t",
                              {{"a", integers_of(i32, {1, 2})}, {"b", integers_of(i32, {30, 40})}});
  check_close(results.at("a"), integers_of(i32, {0, 40}));
  check_close(results.at("b"), integers_of(i32, {1, 2}));
  check_close(results.at("y"), integers_of(i32, {30, 40}));
  check_close(results.at("z"), integers_of(i32, {31, 42}));
}

TEST_CASE("outputs can be updated and assigned again") {
  const Inputs inputs = {{"x", integers_of(i32, {1, 2, 3})}};
  const Results results = run("y = x; z = y * 2; _t = y; y[0] = 10; y += _t; z = z[1:] / 4", inputs);
  check_close(results.at("y"), integers_of(i32, {11, 4, 6}));
  check_close(results.at("z"), vector_of(f32, {1, 1.5}));
  check_program("x[1:] = x[None, None, :1]", inputs, "x", integers_of(i32, {1, 1, 1}));
}

TEST_CASE("halves round only at a cast, a product's operand or a store") {
  const Inputs inputs = {{"x", vector_of(f16, {2048})}, {"one", vector_of(f16, {1})}};
  check_program("y = x + 1 - x", inputs, "y", vector_of(f16, {1}));
  check_program("_t = x + 1; _t[1:] = 0; y = _t - x", inputs, "y", vector_of(f16, {1}));
  check_program("_t = x + 1; x = 2048; y = _t - x", inputs, "y", vector_of(f16, {1}));
  check_program("y = sum(x + 1, 0, True) - x", inputs, "y", vector_of(f16, {1}));
  check_program("y = cast(x + 1, f16) - x", inputs, "y", vector_of(f16, {0}));
  check_program("t = x + 1; y = t - x", inputs, "y", vector_of(f16, {0}));
  check_program("y = (x + 1) @ one - x", inputs, "y", vector_of(f16, {0}));
}

TEST_CASE("a product and a sum round separately") {
  const double x = 1 + 0x1p-12;
  check_program("y = x * x - 1", {{"x", vector_of(f32, {x})}}, "y", vector_of(f32, {0x1p-11}));
}

TEST_CASE("scalars carry i64 and f64 values exactly") {
  constexpr Int kLarge = (Int{1} << 62) + 1;
  check_program("y = x + s + 4611686018427387905 - s", {{"x", integers_of(i64, {1})}, {"s", kLarge}}, "y",
                integers_of(i64, {kLarge + 1}));
  check_program("y = x * s + 0.1", {{"x", vector_of(f64, {1})}, {"s", 1e-17 + 0.3}}, "y",
                vector_of(f64, {0.3 + 0.1}));
  check_program("y = x // 300 + x % s", {{"x", integers_of(u8, {200})}, {"s", 257}}, "y",
                integers_of(u8, {200}));
  check_program("y = x * s * t + 2j", {{"x", vector_of(f32, {2})}, {"s", Number(1, 3)}, {"t", true}}, "y",
                vector_of(c64, {{2, 8}}));
  check_program("y = x - inf", {{"x", vector_of(bf16, {1, INFINITY})}}, "y",
                vector_of(bf16, {-INFINITY, NAN}));
  check_program("x = nan", {{"x", vector_of(f16, {1, 2})}}, "x", vector_of(f16, {NAN, NAN}));
}

TEST_CASE("operators bind as in Python") {
  check_program("y = 20 - x - 2 * -x % 4 + 7 // x * x", {{"x", integers_of(i32, {3})}}, "y",
                integers_of(i32, {21}));
}

TEST_CASE("a program of any length runs") {
  std::string deep = "y = x";
  for (int i = 0; i < 700; ++i) deep += " + 1";
  check_close(run(deep, {{"x", counting(i32, 3)}}).at("y"), integers_of(i32, {700, 701, 702}));

  std::string wide = "y = x[0]";
  for (int i = 1; i < 80; ++i) wide += " + x[" + std::to_string(i) + "]";
  check_close(run(wide, {{"x", counting(i32, 80)}}).at("y"), filled(i32, {}, 3160));

  std::string shared = "_t = x";
  for (int i = 0; i < 60; ++i) shared += "; _t = _t + _t";
  check_close(run(shared + "; y = _t", {{"x", counting(i64, 2)}}).at("y"),
              integers_of(i64, {0, Int{1} << 60}));
}

TEST_CASE("softmax gives 0 where a row holds -inf") {
  const HostArray x = vector_of(f32, {1, -INFINITY, 1, -INFINITY});
  check_program("_e = exp(x - max(x, -1, keepdims=True)); y = _e / sum(_e, -1, keepdims=True)", {{"x", x}},
                "y", vector_of(f32, {0.5, 0, 0.5, 0}));
}

TEST_CASE("many inputs meet a high rank") {
  std::string total = "_t = x[0]";
  for (int i = 1; i < 32; ++i) total += " + x[" + std::to_string(i) + "]";
  const Dims shape(16, 2);
  const HostArray expected = filled(i32, shape, 32);
  check_close(run(total + "; y = reshape(_t, y.shape).T",
                  {{"x", filled(i32, {32, 65536}, 1)}, {"y", random(i32, shape)}})
                  .at("y"),
              expected);
  const Placement gaps = {contiguous_layout(Dims(16, 3)).strides};
  CHECK_NOTHROW(runtime().prepare(
      {total + "; y = _t", {{"x", TensorSpec{i32, {32, 2}}}, {"y", TensorSpec{i32, shape, gaps.strides}}}}));
}

}  // namespace
}  // namespace kiln::test
