// Sorting, selecting, scattering and sampling, with every candidate. tests/python has their dtypes and
// corners.
#include <numeric>

#include "base/formatted.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

// The indices of the first `count` of each row of a matrix.
HostArray order_of(const HostArray& x, Int count, bool is_descending) {
  HostArray order(i64, {x.shape[0], count});
  Dims places(x.shape[1]);
  for (Int row = 0; row < x.shape[0]; ++row) {
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(
        places, {}, [&](Int i) { return x.real((row * x.shape[1]) + i) * (is_descending ? -1 : 1); });
    for (Int i = 0; i < count; ++i) order.set_integer((row * count) + i, places[i]);
  }
  return order;
}

void check_order(const std::string& program, const HostArray& x, Int count, bool is_descending) {
  const HostArray order = order_of(x, count, is_descending);
  const HostArray values = tabulate(x.dtype, order.shape, [&](const Index& i) {
    return element(x, {i[0], order.integer((i[0] * count) + i[1])});
  });
  check_program(program, {{"x", x}}, [&](const Results& results) {
    check_close(results.at("i"), order);
    check_close(results.at("v"), values);
  });
}

TEST_CASE("sort and argsort are one stable sort, of rows of any length") {
  CHECK(cut_of("v = sort(x); i = argsort(x)", {"x=f32[64,1000]"}) == "sort_rows");
  for (const Dims& shape : std::vector<Dims>{{300, 5}, {9, 300}, {2, 4099}}) {
    check_order("v = sort(x); i = argsort(x)", random(bf16, shape), shape[1], false);
  }
  check_order("v = sort(x, 1, True); i = argsort(x, 1, True)", random(f64, {2, 2100}), 2100, true);
}

TEST_CASE("topk selects in one launch") {
  CHECK(cut_of("v, i = topk(x, 8)", {"x=f32[16384,256]"}) == "sort_rows");
  CHECK(cut_of("v, i = topk(x, 50)", {"x=f32[1,128256]"}) == "select +workspace");
  for (const auto& [shape, k] :
       std::vector<std::pair<Dims, Int>>{{{70, 60}, 6}, {{2, 20000}, 50}, {{1, 9000}, 600}}) {
    check_order(formatted("v, i = topk(x, {})", k), random(f16, shape), k, true);
  }
  // Every element beats all those before it, so each batch overflows the shortlist.
  const HostArray rising = tabulate(i32, {1, 9001}, [](const Index& i) { return static_cast<double>(i[1]); });
  check_order("v, i = topk(x, 200)", rising, 200, true);
  check_program("v, i = topk(x, 3)", {{"x", filled(f16, {100000}, 1)}}, "i", integers_of(i64, {0, 1, 2}));
}

TEST_CASE("scatter_add, in place or not, and bincount") {
  const Int width = GENERATE(1, 4);  // Single values are added with atomics, and rows are sorted.
  const HostArray index = random(u8, {3000});
  const HostArray values = small_integers(f32, {3000, width});
  const HostArray x = small_integers(f32, {120, width});
  HostArray sums = x;
  HostArray counts(i64, {120});
  for (Int i = 0; i < values.size(); ++i) {
    const Int place = (index.integer(i / width) * width) + (i % width);
    sums.set(place, sums.at(place) + values.at(i));
    if (i % width == 0) counts.set_integer(place / width, counts.integer(place / width) + 1);
  }
  const Inputs inputs = {{"x", x}, {"i", index}, {"v", values}};
  check_program("y = scatter_add(x, i, v)", inputs, "y", sums);
  check_program("x = scatter_add(x, i, v)", inputs, "x", sums);
  check_program("y = bincount(i, 120)", inputs, "y", counts);
}

TEST_CASE("a scatter of single values takes three launches, unless its table is far larger") {
  const std::string program = "x = scatter_add(x, i, v)";
  CHECK(cut_of(program, {"x=f16[65536]", "i=i64[1000000]", "v=f16[1000000]"}) ==
        "elementwise global_histogram reduce +workspace");
  CHECK(cut_of(program, {"x=f32[100000000]", "i=i64[100]", "v=f32[100]"}).starts_with("sort_rows"));
}

TEST_CASE("a bad index adds nothing, and is a fault") {
  const Inputs inputs = {{"x", filled(f32, {3}, 0)},
                         {"i", integers_of(i32, {2, 3, -4, 0})},
                         {"v", vector_of(f32, {1, 2, 3, 4})}};
  // Batch invariance has the values sorted, and not added with atomics.
  const Options options = {.batch_invariant = GENERATE(false, true)};
  for (const std::string target : {"x", "y"}) {
    const Results results = run_to_fault(target + " = scatter_add(x, i, v)", inputs, options,
                                         {"scatter_add(x, i, v)", "out of range"});
    check_close(results.at(target), vector_of(f32, {4, 0, 1}));
  }
  check_close(run_to_fault("y = bincount(i, 4)", inputs, {}, {"out of range"}).at("y"),
              integers_of(i64, {1, 0, 1, 1}));
}

TEST_CASE("sample takes two launches, and never draws what top-p cuts") {
  const std::string program = "y = sample(x, 7, top_k=50, top_p=0.9)";
  CHECK(cut_of(program, {"x=bf16[1,128256]"}) == "select draw +workspace");
  const HostArray x = tabulate(f16, {3, 5000}, [](const Index& i) { return i[1] == 1000 * i[0] ? 7 : 0; });
  check_program(program, {{"x", x}}, "y", integers_of(i64, {0, 1000, 2000}));
}

TEST_CASE("no piece of a concatenation is read beyond its ends") {
  const HostArray x = random(f16, {5, 24});
  for (const Int cut : {8, 7}) {
    check_program(formatted("y = pad(roll(x, {}, 1), ((1, 2), (0, 0)))", cut), {{"x", x}}, "y",
                  tabulate(f16, {8, 24}, [&](const Index& i) {
                    return i[0] < 1 || i[0] > 5 ? 0 : element(x, {i[0] - 1, (i[1] + 24 - cut) % 24});
                  }));
  }
}

TEST_CASE("order, scatters, shapes, bits and random numbers in C++") {
  const Tensor x = to_device(runtime(), integers_of(i32, {3, 0, 1, 3}));
  const auto check = [](const Expr& value, const Dims& expected) {
    check_close(to_host(runtime(), runtime().eval(cast(value, i64))), integers_of(i64, expected));
  };
  const auto [values, indices] = topk(x, 2);
  check(concat({values, indices, argsort(x, -1, true)}), {3, 3, 0, 3, 0, 3, 2, 1});
  check(searchsorted(sort(x), x, Side::right) + flatnonzero(x, 4, 9), {4, 3, 5, 13});
  check(scatter_max(zeros({4}, i32), x, x) + bincount(x, 4), {1, 2, 0, 5});
  check(take_along_axis(pad(repeat(roll(x, 1), 2), {{1, 0}}, 7), x), {3, 7, 3, 3});
  check(sum(swapaxes(stack({x, full({4}, 2, i32)}), 0, 1), {1}), {5, 2, 3, 5});
  check(bitcast(pack_bits(unpack_bits(cast(x, u8), 4), 4), u32), {0x03010003});
  check(random_bits(0, {2}, 1), {0xe169c58d, 0xbc57ac4c});
  check(cumprod(x + 1) + sample(cast(x, f32), 1, {.temperature = 0}), {4, 4, 8, 32});
}

TEST_CASE("a scan and a sort of more than 2^32 elements") {
  if (!has_gpu_or_skip()) return;
  const Int count = (Int{1} << 32) + 5;
  const Tensor x = runtime().empty(u8, {count});
  const Outputs outputs = runtime().run(
      "x = 2; x[5] = 3; x[-2] = 1; sums = cast(cumsum(x) // 2 - arange(x.shape[0]), i8)[-3:]\n"
      "moved = cast(argsort(x) - arange(x.shape[0]) == -1, u8); kept = sum(moved); ends = "
      "sort(x)[::x.shape[0] - 1]",
      {{"x", x}});
  check_close(to_host(runtime(), outputs.at("sums")), integers_of(i8, {1, 1, 1}));
  // The five before the 3 each move up by one place.
  check_close(to_host(runtime(), outputs.at("kept")), filled(i64, {}, 5));
  check_close(to_host(runtime(), outputs.at("ends")), integers_of(u8, {1, 3}));
}

}  // namespace
}  // namespace kiln::test
