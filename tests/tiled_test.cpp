// Layout changes, which go through tiles in shared memory.
#include <numeric>

#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

HostArray permuted(const HostArray& x, const Dims& axes) {
  const Layout layout = permute(contiguous_layout(x.shape), axes);
  return tabulate(x.dtype, layout.shape, [&](const Index& i) {
    return x.at(std::inner_product(i.begin(), i.end(), layout.strides.begin(), Int{0}));
  });
}

void check_permutation(const HostArray& x, const Dims& axes, const Placement& placement = {}) {
  std::string list;
  for (const Int axis : axes) list += std::to_string(axis) + ",";
  const std::string program = "y = permute(x, (" + list + "))";
  // Along a short axis, an interleaved kernel may come first.
  const Signature signature = signature_from(program, {"x=" + to_string(x.dtype, x.shape)});
  const Program steps = program_for(signature, target_for(90));
  const auto template_of = [](const Candidate& candidate) {
    return candidate.launches[0].kernel.template_name;
  };
  CHECK(std::ranges::count(StepCandidates(steps, steps.steps.at(0), target_for(90)).usual(), "tiled",
                           template_of) == 1);
  check_program(program, {{"x", x, placement}}, "y", permuted(x, axes));
}

TEST_CASE("transposes of each size of element") {
  for (const DType dtype : {u8, f16, f32, f64, c128}) check_permutation(random(dtype, {144, 272}), {1, 0});
  for (const DType dtype : sample<DType>({f16, u8, f32, c64}, 4)) {
    for (const Dims& shape : std::vector<Dims>{{131, 259}, {136, 259}, {131, 256}, {132, 260}}) {
      check_permutation(random(dtype, shape), {1, 0});
    }
  }
}

TEST_CASE("thin extents") {
  for (const Int thin : sample<Int>({3, 2, 8, 4, 17, 5}, 2)) {
    check_permutation(random(f16, {2, 5000, thin}), {0, 2, 1});
    check_permutation(random(f16, {2, thin, 5000}), {0, 2, 1});
  }
  check_permutation(random(f16, {700, 5, 7}), {0, 2, 1});
  check_permutation(random(f16, {70, 90, 3}), {1, 0, 2});
  check_permutation(random(f16, {70, 50, 16}), {1, 0, 2});
}

TEST_CASE("permutations of four axes") {
  const HostArray x = random(i32, {9, 16, 5, 24});
  std::vector<Dims> orders;
  for (Dims axes = {0, 1, 2, 3}; std::ranges::next_permutation(axes).found;) {
    if (axes[2] != 2 || axes[3] != 3) orders.push_back(axes);
  }
  for (const Dims& axes : sample(orders, 4)) check_permutation(x, axes);
}

TEST_CASE("a transposed view that is misaligned, reversed or has gaps") {
  const HostArray x = random(f16, {136, 200});
  for (const Placement& placement : std::vector<Placement>{{{}, 1}, {{-200, -1}}, {{400, 2}}}) {
    check_permutation(x, {1, 0}, placement);
  }
}

TEST_CASE("pointwise work and several outputs fuse with a transpose") {
  const HostArray x = random(i16, {104, 200});
  const HostArray y = random(i8, {200, 104});
  const HostArray z = random(i64, {200, 104});
  const HostArray b = random(i32, {104, 1});
  const std::string program = "x += y.T; w = x * z.T + b";
  CHECK(cut_of(program, {"x=i16[104,200]", "y=i8[200,104]", "z=i64[200,104]", "b=i32[104,1]"}) == "tiled");
  const auto total = [&](const Index& i) { return element(x, i) + element(y, {i[1], i[0]}); };
  const Inputs inputs = {{"x", x}, {"y", y}, {"z", z}, {"b", b}};
  check_program(program, inputs, "x", tabulate(i16, x.shape, total));
  check_program(program, inputs, "w", tabulate(i64, x.shape, [&](const Index& i) {
                  return total(i) * element(z, {i[1], i[0]}) + element(b, i);
                }));
}

TEST_CASE("many transposed inputs stay within any card's shared memory") {
  std::string program = "y = x[0].T";
  for (int i = 1; i < 25; ++i) program += " + x[" + std::to_string(i) + "].T";
  const Plan planned = plan(signature_from(program, {"x=u8[25,512,512]"}), target_for(75));
  CHECK(planned.steps.at(0).launches.at(0).shared_bytes <= target_for(75).shared_bytes);
  check_close(run(program, {{"x", filled(u8, {25, 64, 80}, 2)}}).at("y"), filled(u8, {80, 64}, 50));
}

}  // namespace
}  // namespace kiln::test
