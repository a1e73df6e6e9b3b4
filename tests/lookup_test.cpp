// Gathers and scatters. test_indexing.py compares their shapes with NumPy's.
#include <limits>

#include "runtime/plan/plan.hpp"
#include "tests/support/products.hpp"

namespace kiln::test {
namespace {

// With repeats, and half of them negative.
HostArray picks(DType dtype, const Dims& shape, Int extent) {
  return tabulate(dtype, shape, [&](const Index& i) {
    return static_cast<double>((((position_of(shape, i) * 7) + 3) % (2 * extent)) - extent);
  });
}

Int place(const HostArray& indices, const Index& at, Int extent) {
  return (indices.integer(position_of(indices.shape, at)) + extent) % extent;
}

HostArray rows_of(const HostArray& x, const HostArray& indices) {
  return tabulate(x.dtype, {indices.size(), x.shape[1]},
                  [&](const Index& i) { return element(x, {place(indices, {i[0]}, x.shape[0]), i[1]}); });
}

HostArray with_rows(const HostArray& x, const Dims& indices, const HostArray& rows) {
  return tabulate(x.dtype, x.shape, [&](const Index& i) {
    const auto found =
        std::ranges::find_if(indices, [&](Int k) { return k == i[0] || k == i[0] - x.shape[0]; });
    return found == indices.end() ? element(x, i) : element(rows, {found - indices.begin(), i[1]});
  });
}

TEST_CASE("rows are gathered, whatever their alignment") {
  const HostArray x = random(f16, {30, 24});
  const HostArray i = picks(i32, {50}, 30);
  for (const Placement& placement : {Placement{}, {{25, 1}}, {{-24, 1}, 4}, {{1, 30}}}) {
    check_program("y = x[i]", {{"x", x, placement}, {"i", i}}, "y", rows_of(x, i));
  }
  // One row is cut where it is aligned at index 0, which says nothing of the others.
  const HostArray odd = random(f16, {3, 101});
  check_program("y = x[i]", {{"x", odd}, {"i", integers_of(i8, {-2})}}, "y",
                rows_of(odd, integers_of(i8, {1})));
}

TEST_CASE("a table too large for L2 is gathered in slabs") {
  if (!has_gpu_or_skip()) return;
  const HostArray x = random(f64, {4200, 512});
  const HostArray i = picks(i32, {4300}, 4200);
  const Plan planned = plan(signature_from("y = x[i]", {"x=f64[4200,512]", "i=i32[4300]"}), target_for(90));
  check_contains(planned.steps.front().reason, "slabs");
  check_program("y = x[i]", {{"x", x}, {"i", i}}, "y", rows_of(x, i));
}

TEST_CASE("single elements are gathered, also by a gathered index") {
  const HostArray x = random(f32, {5, 40});
  const HostArray i = picks(i64, {64}, 40);
  const HostArray j = picks(i16, {2, 32}, 64);
  check_program("y = x[:, i[j]]", {{"x", x}, {"i", i}, {"j", j}}, "y",
                tabulate(f32, {5, 2, 32}, [&](const Index& at) {
                  return element(x, {at[0], place(i, {place(j, {at[1], at[2]}, 64)}, 40)});
                }));
}

TEST_CASE("a gather feeds a reduction, a row program and an epilogue") {
  const HostArray x = random(i32, {30, 16});
  const HostArray i = picks(i32, {12, 3}, 30);
  const auto picked = [&](Int row, Int k, Int column) {
    return element(x, {place(i, {row, k}, 30), column});
  };
  const auto total = [&](const Index& at) {
    return picked(at[0], 0, at.back()) + picked(at[0], 1, at.back()) + picked(at[0], 2, at.back());
  };
  check_program("y = sum(x[i], 1)", {{"x", x}, {"i", i}}, "y", tabulate(i64, {12, 16}, total));
  check_program(
      "_g = x[i]; y = _g - sum(_g, 1, keepdims=True)", {{"x", x}, {"i", i}}, "y",
      tabulate(i64, {12, 3, 16}, [&](const Index& at) { return picked(at[0], at[1], at[2]) - total(at); }));

  const HostArray a = random(bf16, {12, 32});
  const HostArray b = random(bf16, {32, 16});
  const auto plus_picked = [&](Number sum, const Index& at) { return sum + picked(at[0], 0, at[1]); };
  check_program("c = a @ b + x[i[:, 0]]", {{"a", a}, {"b", b}, {"x", x}, {"i", i}}, "c",
                product_of(a, b, {12, 16}, plus_picked), tolerance_for(bf16, 32));
}

TEST_CASE("rows and columns are scattered, also from an epilogue") {
  const HostArray x = random(bf16, {30, 16});
  const HostArray v = random(bf16, {4, 16});
  const Dims places = {7, -1, 0, 12};
  const Input i = {"i", integers_of(i64, places)};
  const HostArray expected = with_rows(x, places, v);
  check_program("x[i] = v", {{"x", x}, i, {"v", v}}, "x", expected);
  check_program("x.T[:, i] = v.T", {{"x", x, {{1, 30}}}, i, {"v", v}}, "x", expected);
  const HostArray identity =
      tabulate(bf16, {16, 16}, [](const Index& at) { return at[0] == at[1] ? 1.0 : 0.0; });
  check_program("x[i] = v @ e", {{"x", x, {{1, 30}}}, i, {"v", v}, {"e", identity}}, "x", expected);
  check_program("x.T[:, i] = e @ v.T", {{"x", x}, i, {"v", v}, {"e", identity}}, "x", expected);
}

TEST_CASE("of duplicate indices, each element gets one of the values") {
  const HostArray x = run("x[i] = v", {{"x", filled(i32, {3}, 0)},
                                       {"i", integers_of(i32, {1, 1, -2})},
                                       {"v", integers_of(i32, {5, 6, 7})}})
                          .at("x");
  CHECK((x.integer(0) == 0 && x.integer(1) >= 5 && x.integer(1) <= 7 && x.integer(2) == 0));
}

TEST_CASE("a statement reads its tables and indices before it writes") {
  const Int size = 3000;
  const auto counted = [&](Int first, Int step) {
    return tabulate(i32, {size},
                    [&](const Index& i) { return static_cast<double>((first + (step * i[0])) % size); });
  };
  const Inputs inputs = {{"x", counted(0, 1)}, {"i", counted(1, 1)}};
  const auto check = [&](const char* program, const char* name, const HostArray& expected) {
    INFO(program);
    check_close(run(program, inputs).at(name), expected);
  };
  check("x = x[i]", "x", counted(1, 1));
  check("x[i] = x", "x", counted(size - 1, 1));
  check("i[i] = x", "i", counted(size - 1, 1));
  check("i = i[i] + 0 * x", "i", counted(2, 1));
  check("_g = x[i]; i = 0; y = _g", "y", counted(1, 1));
  check("i = x; y = x[i]", "y", counted(0, 1));
  check("_t = x; _t[i] = x; y = _t", "y", counted(size - 1, 1));
}

TEST_CASE("a bad index reads 0, writes nothing, and is reported") {
  constexpr Int kHuge = std::numeric_limits<Int>::max();
  const HostArray table = tabulate(f32, {3, 4}, [](const Index& i) { return static_cast<double>(i[0] + 1); });
  for (const Int bad : {Int{3}, Int{-4}, kHuge, -kHuge - 1}) {
    const Inputs inputs = {{"x", table}, {"i", integers_of(i64, {2, bad})}};
    for (const int candidate : {0, kGeneral}) {
      const auto check = [&](const std::string& program, const std::string& name, const std::string& site,
                             const Dims& column) {
        const Results results =
            run_to_fault(program, inputs, {.candidate = candidate}, {site, "out of range"});
        check_close(results.at(name), tabulate(f32, {std::ssize(column), 4}, [&](const Index& i) {
                      return static_cast<double>(column[i[0]]);
                    }));
      };
      check("y = (x + 1)[i] + 1", "y", "(x + 1)[i]", {5, 1});
      check("x[i] = 9", "x", "x[i]", {1, 2, 9});
    }
  }
  const Inputs empty = {{"x", HostArray(f32, {0})}, {"i", integers_of(i32, {0, -1})}};
  check_close(run_to_fault("y = x[i]", empty, {}, {"x[i]"}).at("y"), filled(f32, {2}, 0));
  run_to_fault("x[i] = 1", empty, {}, {"x[i]"});
}

}  // namespace
}  // namespace kiln::test
