#include <cmath>

#include "runtime/core/dtype.hpp"
#include "tests/support/products.hpp"
#include "tests/support/segments.hpp"

namespace kiln::test {
namespace {

HostArray product_by_segments(const HostArray& x, const HostArray& w, const Dims& offsets,
                              const EpilogueFormula& finish = {}, std::optional<DType> dtype = {}) {
  const Dims owners = owners_of(offsets, x.shape[0]);
  const Int depth = x.shape[1];
  const Int n = w.shape[2];
  std::vector<double> weights(w.size());
  for (Int i = 0; i < w.size(); ++i) weights[i] = w.real(i);
  std::vector<double> row;
  return tabulate(dtype.value_or(promote(x.dtype, x.dtype)), {x.shape[0], n}, [&](const Index& at) {
    if (at[1] == 0) row.assign(n, 0);
    for (Int k = 0; k < depth && at[1] == 0 && owners[at[0]] >= 0; ++k) {
      const double factor = x.real((at[0] * depth) + k);
      for (Int j = 0; j < n; ++j) row[j] += factor * weights[(((owners[at[0]] * depth) + k) * n) + j];
    }
    return finish ? finish(row[at[1]], at) : row[at[1]];
  });
}

Placement along_k(const HostArray& w) { return {{w.shape[1] * w.shape[2], 1, w.shape[1]}}; }

void check_spreads(const std::string& kind, Int segments, Int rows, Int n, Int k, bool is_along_k,
                   std::size_t step = 1) {
  const std::string precision = kind == "tf32" || kind == "split" ? kind : "exact";
  const DType dtype = kind == precision ? f32 : parse_dtype(kind);
  const HostArray x = random(dtype, {rows, k});
  const HostArray w = random(dtype, {segments, k, n});
  for (const Dims& lengths : sample(spreads(segments, rows), step)) {
    check_program(
        "y = segment_matmul(x, w, n, precision='" + precision + "')",
        {{"x", x}, {"w", w, is_along_k ? along_k(w) : Placement()}, {"n", integers_of(i32, lengths)}}, "y",
        product_by_segments(x, w, offsets_of(lengths)), tolerance_for(dtype, k, precision));
  }
}

TEST_CASE("each segment meets its own matrix, however the rows fall") {
  check_spreads("bf16", 5, 301, 40, 24, true);
  check_spreads("f32", 140, 150, 7, 5, false, 2);
  check_spreads("i32", 3, 70, 5, 0, false, 6);
}

TEST_CASE("spare rows are zeros to the epilogue, whatever they hold") {
  HostArray x = random(f16, {200, 16});
  const Dims offsets = {70, 75, 75, 130};
  for (Int i = 0; i < x.size(); ++i) {
    if (i / 16 < offsets.front() || i / 16 >= offsets.back()) x.set(i, std::nan(""));
  }
  const HostArray w = random(f16, {3, 16, 24});
  const HostArray bias = random(f16, {3, 24});
  const Dims owners = owners_of(offsets, 200);
  const auto finish = [&](Number total, const Index& at) {
    return total + 1.0 + (owners[at[0]] < 0 ? 0 : element(bias, {owners[at[0]], at[1]}));
  };
  check_program("y = segment_matmul(x, w, offsets=o) + 1 + segment_repeat(b, offsets=o, rows=200)",
                {{"x", x}, {"w", w}, {"b", bias}, {"o", integers_of(i64, offsets)}}, "y",
                product_by_segments(x, w, offsets, finish), tolerance_for(f16, 16));
}

void check_gated() {
  const HostArray x = random(bf16, {203, 72});
  const HostArray w = random(bf16, {3, 72, 272});
  const Dims lengths = {130, 0, 61};
  const HostArray whole = product_by_segments(x, w, offsets_of(lengths), {}, f64);
  const auto paired = [&](const Index& at) {
    return element(whole, at) - element(whole, {at[0], at[1] + 136});
  };
  const std::string program = "_h = segment_matmul(x, w, n); y = _h[:, :136] - _h[:, 136:]";
  CHECK(cut_of(program, {"x=bf16[203,72]", "w=bf16[3,72,272]", "n=i32[3]"}) ==
        "list_tiles gemm_wgmma +workspace");
  for (const Placement& placement : {Placement(), along_k(w)}) {
    check_program(program, {{"x", x}, {"w", w, placement}, {"n", integers_of(i32, lengths)}}, "y",
                  tabulate(bf16, {203, 136}, paired), tolerance_for(bf16, Int{2} * 72));
  }
}

TEST_CASE("an epilogue pairs two halves of each segment's columns") { check_gated(); }

TEST_CASE("it does so on Hopper too", "[hopper]") {
  if (has_hopper_or_skip()) check_gated();
}

TEST_CASE("each kind of operand on the tensor cores", "[hopper]") {
  if (!has_hopper_or_skip()) return;
  for (const std::string kind : {"f16", "f8e4m3", "tf32", "split"}) {
    check_spreads(kind, 6, 403, 272, 624, kind != "f16", 2);
  }
  check_spreads("bf16", 4, 203, 77, 99, true, 4);
}

TEST_CASE("x may lie by columns, where no segment starts at an aligned address") {
  const HostArray x = random(f16, {136, 64});
  const HostArray w = random(f16, {2, 64, 64});
  check_program("y = segment_matmul(x, w, n)",
                {{"x", x, stored(x, true)}, {"w", w}, {"n", integers_of(i32, {3, 133})}}, "y",
                product_by_segments(x, w, {0, 3, 136}), tolerance_for(f16, 64));
}

TEST_CASE("blocks take several tiles, of segments longer than a raster group and of spare rows", "[hopper]") {
  if (!has_hopper_or_skip()) return;
  check_spreads("bf16", 9, 9001, 520, 72, true, 2);
}

}  // namespace
}  // namespace kiln::test
