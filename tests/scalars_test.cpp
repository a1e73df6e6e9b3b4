// Arithmetic on integer scalars, which has Python's value wherever it ends in a real or an extent.
#include <cmath>

#include "runtime/lowering/lower.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

TEST_CASE("integer arithmetic that ends in a real gives what Python gives") {
  const std::vector<std::pair<std::string, double>> rows = {
      {"x * 2 ** (1 - n)", 0x1p-7},
      {"x / 2 ** 64", 0x1p-64},
      {"x * m ** 3", 2.7e19},
      {"x * (1 << 8 * n)", 0x1p64},
      {"x * 10 ** (5 * n)", 1e40},
      {"x * -(m * m * m * m)", -8.1e25},
      {"x * (m ** 3 % 7)", 6},
      {"x * (m ** 3 + 1 - m ** 3)", 1},
      {"x * (-m ** 3 // 7 >> 60)", -4},
      {"x * (2 ** -n + 1)", 1 + 0x1p-8},
      {"x * (3 * 2 ** (7 - n) // 1)", 1},
      {"x * maximum(2 ** -n, 0)", 0x1p-8},
      {"x * where(m ** 3 > 2 ** 63, 2 ** 65, 0)", 0x1p65},
      {"x * (2 ** 64 != 0)", 1},
      {"x + sqrt(4 ** (4 * n))", 1 + 0x1p32},
      {"cast(m ** 3, f64)", 2.7e19},
      {"minimum(x, 2 ** 63)", 1},
      {"x * 2 ** (x.shape[0] - 3)", 0.25},
      {"x * x.shape[0] * 2 ** 70", 0x1p70},
      {"x * (n // 0)", 0},
      {"x * broadcast_to(m ** 3, (1,))", 2.7e19},
  };
  std::string program = "t[...] = m ** 3";
  for (std::size_t i = 0; i < rows.size(); ++i) {
    program += "; y" + std::to_string(i) + " = x * 0 + " + rows[i].first;
  }
  const Results results =
      run(program, {{"x", filled(f64, {1}, 1)}, {"t", filled(f32, {1}, 0)}, {"n", 8}, {"m", 3000000}});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    INFO(rows[i].first);
    check_close(results.at("y" + std::to_string(i)), filled(f64, {1}, rows[i].second));
  }
  check_close(results.at("t"), filled(f32, {1}, 2.7e19));
}

TEST_CASE("a prepared operation works it out for each launch") {
  const Tensor x = to_device(runtime(), filled(f32, {3}, 1));
  const Tensor y = runtime().empty(f32, {3});
  const Operation operation = runtime().prepare("y = x * (2 ** (1 - n) + n ** 50 % 2)", {{"x", x}, {"n", 1}});
  for (const int n : {-4, 0, 5}) {
    operation.launch({x, n, y});
    check_close(to_host(runtime(), y), filled(f32, {3}, std::ldexp(1, 1 - n) + std::abs(n % 2)));
  }
  check_error([&] { operation.launch({x, 7, y}); }, ErrorCode::limit, {"beyond 2^127"});
}

TEST_CASE("beside an integer tensor it wraps") {
  const Results results =
      run("y = i + n ** 3; z = i * 2 ** -n", {{"i", integers_of(i64, {1})}, {"n", 3000000}});
  check_close(results.at("y"), integers_of(i64, {8553255926290448385}));
  check_close(results.at("z"), integers_of(i64, {0}));
}

TEST_CASE("an extent or an index that is no i64 is refused") {
  using enum ErrorCode;
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> rows = {
      {"y = x[:n // k]", argument, "'n // k' divides by zero"},
      {"y = x[n % k + 1]", argument, "divides by zero"},
      {"y = x[n // k:n // k + 1]", argument, "divides by zero"},
      {"y = x[:2 ** 64]", limit, "overflows i64"},
      {"y = x[n << 64]", limit, "overflows i64"},
      {"y = arange(2 ** (k - n))", dtype, "is 0.125, and not an integer"},
      {"y = reshape(x, (n ** 100 % 7, -1))", limit, "beyond 2^127"},
      {"y = x * (2 ** 200 + 1 - 2 ** 200)", limit, "beyond 2^127"},
      {"y = arange(3) * 2 ** (1 - x.shape[0])", dtype, "make its base a real"},
  };
  for (const auto& row : rows) {
    INFO(std::get<0>(row));
    check_error([&] { lower(signature_from(std::get<0>(row), {"x=f32[6]", "n=3", "k=0"})); },
                std::get<1>(row), {"line 1", std::get<2>(row)});
  }
  const Program program = lower(signature_from("y = x[:2 ** 70 // 2 ** 68]", {"x=f32[6]"}));
  CHECK(program.buffers.back().layout.shape == Dims{4});
}

TEST_CASE("no general kernel and no dtype depends on an extent's value") {
  for (const std::string program : {"y = x ** x.shape[0]", "y = x ** (x.shape[0] - 3)", "y = i ** x.shape[0]",
                                    "y = i * 10 ** -x.shape[0]", "y = x * 2 ** (3 - x.shape[0])",
                                    "y = var(x, correction=x.shape[0] - 2)", "y = x * (x.shape[0] > 2)"}) {
    const auto general_for = [&](const std::string& size) {
      return required_kernels(signature_from(program, {"x=f32[" + size + "]", "i=i32[4]"}), target_for(90))
          .general;
    };
    for (const std::string size : {"1", "2", "3"}) {
      INFO(program << " at " << size);
      CHECK(general_for(size) == general_for("48"));
    }
  }
  check_close(run("y = i * 10 ** -i.shape[0]", {{"i", integers_of(i32, {5, 300})}}).at("y"),
              vector_of(f32, {0.05, 3}), {1});
}

}  // namespace
}  // namespace kiln::test
