// The elementwise kernel over shapes, strides and alignments.
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

void check_multiplied(const Input& x, const Input& y, const Dims& shape, const Placement& target) {
  const auto& left = std::get<HostArray>(x.value);
  const auto& right = std::get<HostArray>(y.value);
  const HostArray expected =
      tabulate(left.dtype, shape, [&](const Index& i) { return element(left, i) * element(right, i); });
  check_program("z = x * y", {x, y, {"z", random(left.dtype, shape), target}}, "z", expected, {2});
}

TEST_CASE("every length around a chunk and a block") {
  for (const DType dtype : sample(mixed_dtypes(), 2)) {
    for (const Int size : {0, 1, 2, 7, 8, 9, 255, 256, 2047, 2048, 2049, 20001}) {
      check_multiplied({"x", random(dtype, {size})}, {"y", random(dtype, {size})}, {size}, {});
    }
  }
}

TEST_CASE("views at every element offset, after an aligned call") {
  for (const DType dtype : {f16, f32}) {
    for (Int offset = 0; offset <= 7; ++offset) {
      const HostArray x = random(dtype, {1025});
      check_multiplied({"x", x, {{}, offset}}, {"y", random(dtype, {1025})}, {1025}, {});
      check_multiplied({"x", x, {{}, offset}}, {"y", random(dtype, {1025}), {{}, offset}}, {1025},
                       {{}, offset});
    }
  }
}

TEST_CASE("ordinary calls tell alignments apart") {
  const HostArray host = random(f16, {1040});
  const Tensor x = to_device(runtime(), host);
  for (Int offset = 0; offset <= 7; ++offset) {
    check_close(to_host(runtime(), runtime().eval(-x.slice(0, offset, offset + 1025))),
                tabulate(f16, {1025}, [&](const Index& i) { return -host.at(i[0] + offset); }));
  }
}

TEST_CASE("any strides, on either side") {
  const Dims shape = {5, 6, 200};
  const std::vector<Placement> placements = {
      {}, {{1, 5, 30}}, {{-1200, 200, -1}}, {{2500, 400, 2}}, {{1248, 208, 1}}, {{1207, 201, 1}, 3}};
  std::size_t row = 0;
  for (const DType dtype : sample(mixed_dtypes(), 5)) {
    for (const Placement& source : placements) {
      for (const Placement& target : sample(placements, 3, row++)) {
        check_multiplied({"x", random(dtype, shape), source}, {"y", random(dtype, shape)}, shape, target);
      }
    }
  }
}

TEST_CASE("rows that chunks do not divide") {
  for (const Int length : {3, 12, 131, 1001}) {
    const Placement padded = {{round_up(length, 8), 1}};
    check_multiplied({"x", random(f16, {37, length}), padded}, {"y", random(f16, {length})}, {37, length},
                     padded);
  }
}

TEST_CASE("broadcasting") {
  for (const Dims& other : std::vector<Dims>{{}, {64}, {9, 1}, {4, 1, 64}, {4, 1, 1}}) {
    check_multiplied({"x", random(bf16, {4, 9, 64})}, {"y", random(bf16, other)}, {4, 9, 64}, {});
  }
  check_multiplied({"x", random(i32, {33, 1})}, {"y", random(i32, {1, 40})}, {33, 40}, {});
  check_multiplied({"x", filled(f32, {7, 8}, 3), {{0, 0}}}, {"y", random(f32, {7, 8})}, {7, 8}, {});
}

TEST_CASE("ranks 0 and 16") {
  check_multiplied({"x", random(f32, {})}, {"y", random(f32, {})}, {}, {});
  const HostArray x = random(i16, Dims(16, 2));
  check_program("y = x.T", {{"x", x}}, "y",
                tabulate(i16, x.shape, [&](const Index& i) { return element(x, {i.rbegin(), i.rend()}); }));
}

TEST_CASE("a complex slice times a real vector leaves the last element alone") {
  const Int size = 10001;
  const HostArray w = random(c64, {size});
  const HostArray c = random(f32, {size - 1});
  const HostArray v = random(c64, {size});
  check_program("w[:-1] = c * v[1:]", {{"w", w}, {"c", c}, {"v", v}}, "w",
                tabulate(c64, {size}, [&](const Index& i) {
                  return i[0] + 1 < size ? c.at(i[0]) * v.at(i[0] + 1) : w.at(i[0]);
                }));
}

TEST_CASE("views apply to computed values") {
  const HostArray x = random(i32, {4, 6});
  const HostArray b = random(i32, {6});
  const auto sum_at = [&](Int row, Int column) { return element(x, {row, column}) + b.at(column); };
  const Inputs inputs = {{"x", x}, {"b", b}};
  check_program("y = (x + b).T[::-2, 1:]", inputs, "y",
                tabulate(i32, {3, 3}, [&](const Index& i) { return sum_at(i[1] + 1, 5 - (2 * i[0])); }));
  check_program("y = reshape((x + b).T, -1)", inputs, "y",
                tabulate(i32, {24}, [&](const Index& i) { return sum_at(i[0] % 4, i[0] / 4); }));
  check_program("x.T[2] = b[:4]", inputs, "x", tabulate(i32, {4, 6}, [&](const Index& i) {
                  return i[1] == 2 ? b.at(i[0]) : element(x, i);
                }));
}

TEST_CASE("chunks run on across odd rows of a contiguous output") {
  for (const Int length : {3, 131}) {
    const Dims shape = {5, 37, length};
    check_multiplied({"x", random(f16, shape)}, {"y", random(f16, {5, 1, length})}, shape, {});
    check_multiplied({"x", random(u8, shape), {{6000, 133, 1}}}, {"y", random(u8, {37, 1})}, shape, {{}, 5});
  }
}

TEST_CASE("arange is a tensor that is stored nowhere") {
  check_program("y = arange(3)", {}, "y", integers_of(i64, {0, 1, 2}));
  check_program("y = arange(n, -4, -3)[::-1]", {{"n", 4}}, "y", integers_of(i64, {-2, 1, 4}));
  check_program("_i = arange(3); y = _i * _i", {}, "y", integers_of(i64, {0, 1, 4}));
  check_program("y = arange(5, 5)", {}, "y", HostArray(i64, {0}));
  check_program("y = arange(10000000000, 30000000001, 10000000000)", {}, "y",
                vector_of(i64, {1e10, 2e10, 3e10}));
  check_program("y = reshape(arange(6), (2, 3)).T @ arange(1, 3)", {}, "y", integers_of(i64, {6, 9, 12}));
  check_program("_t = arange(3); _t[0] = 7; y = _t * sum(arange(1001))", {}, "y",
                integers_of(i64, {3503500, 500500, 1001000}));
  check_program("y = x + arange(7)", {{"x", filled(f16, {9, 7}, 1)}}, "y",
                tabulate(f16, {9, 7}, [](const Index& i) { return static_cast<double>(i[1] + 1); }));
  check_error([] { run("y = arange(0, 5, 0)", {}); }, ErrorCode::shape, {"step"});
}

}  // namespace
}  // namespace kiln::test
