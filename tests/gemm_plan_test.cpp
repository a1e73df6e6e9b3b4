// What the matrix product planners choose for an H100, which takes no GPU.
#include "runtime/kernels/tensor_map.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

std::string matrix(const std::string& name, Int rows, Int columns) {
  return name + "=bf16[" + std::to_string(rows) + "," + std::to_string(columns) + "]";
}

Launch last_launch(const std::string& program, const std::vector<std::string>& arguments) {
  return plan(signature_from(program, arguments), target_for(90)).steps.back().launches.back();
}

TEST_CASE("M from 1 to 16384 takes 16 kernels at most") {
  for (const auto& [n, k] : sample<std::pair<Int, Int>>(
           {{4096, 4096}, {14336, 4096}, {640, 32768}, {1024, 4096}, {4096, 14336}, {768, 768}, {128, 8192}},
           2)) {
    std::set<std::string> sources;
    for (Int m = 1; m <= 16384; m += is_full() || m < 300 ? 1 : 31) {
      const Signature signature = signature_from("c = a @ b.T", {matrix("a", m, k), matrix("b", n, k)});
      const Plan planned = plan(signature, target_for(90));
      for (const Launch& launch : planned.steps.at(0).launches) sources.insert(render(launch.kernel));
    }
    INFO("N = " << n << ", K = " << k);
    CHECK(sources.size() <= 16);
  }
}

TEST_CASE("an epilogue is part of the product's one launch") {
  const auto cut_for = [](Int m) {
    return cut_of("c = gelu_tanh(a @ w.T + bias) + r",
                  {matrix("a", m, 4096), matrix("w", 4096, 4096), "bias=f32[4096]", matrix("r", m, 4096)});
  };
  CHECK(cut_for(4096) == "gemm_wgmma");
  CHECK(cut_for(16) == "gemm_split_k");
}

TEST_CASE("only what TMA and wgmma cannot read is repacked") {
  const std::string as_it_is = "gemm_wgmma";
  const std::string one_copied = "elementwise gemm_wgmma +workspace";
  const std::vector<std::string> halves = {matrix("a", 4096, 4096), matrix("b", 4096, 4160)};
  CHECK(cut_of("c = a.T @ b", halves) == as_it_is);
  CHECK(cut_of("c = a[:4001, :4001] @ b[:4001, 64:]", halves) == as_it_is);
  CHECK(cut_of("c = a @ b[:, 1:4097]", halves) == one_copied);
  CHECK(cut_of("c = a[::-1] @ b", halves) == one_copied);
  CHECK(cut_of("c = matmul(a, a.T, precision='tf32')", {"a=f32[4096,4096]"}) == as_it_is);
  CHECK(cut_of("c = matmul(a, a, precision='tf32')", {"a=f32[4096,4096]"}) == "tiled gemm_wgmma +workspace");
}

TEST_CASE("a tiny operand that lies across K is repacked if many tiles read it") {
  CHECK(cut_of("c = a @ b", {matrix("a", 49464, 112), matrix("b", 112, 8)}) ==
        "elementwise gemm_wgmma +workspace");
  CHECK(cut_of("c = a @ b", {matrix("a", 4096, 112), matrix("b", 112, 16)}).starts_with("gemm_"));
}

TEST_CASE("under batch invariance, very few rows stay the narrow side of a tile") {
  Signature signature = signature_from("c = a @ b.T", {matrix("a", 8, 4096), matrix("b", 4096, 4096)});
  signature.options.batch_invariant = true;
  CHECK(plan(signature, target_for(90)).steps.at(0).launches.at(0).kernel.name == "gemm_split_k_bf16_64x8");
}

TEST_CASE("a product with few tiles and a long K still fills the card") {
  for (const std::string dtype : {"bf16", "f32"}) {
    const Plan planned = plan(signature_from("c = a @ a.T", {"a=" + dtype + "[64,262144]"}), target_for(90));
    CHECK(planned.steps.at(0).launches.at(0).blocks >= 100);
  }
  CHECK(last_launch("c = a @ b.T", {matrix("a", 16, 8192), matrix("b", 1024, 8192)}).blocks >= 64);
}

TEST_CASE("a last wave that would be nearly empty runs as a product of its own") {
  for (const int arch : {80, 90}) {
    const Target target = target_for(arch);
    const Int columns = 256 * ((Int{target.nominal_sms} * 3) + 2);
    const Plan planned =
        plan(signature_from("c = a @ b.T", {matrix("a", 256, 4096), matrix("b", columns, 4096)}), target);
    check_contains(planned.steps.at(0).reason, "the last 512 columns");
    CHECK(planned.workspace_bytes == 0);
  }
}

TEST_CASE("rows that straddle cache lines are copied if many tiles read them") {
  CHECK(cut_of("c = a @ b.T", {matrix("a", 32768, 5000), matrix("b", 2048, 5000)}) ==
        "elementwise gemm_wgmma +workspace");
  CHECK(cut_of("c = a @ b.T", {matrix("a", 128, 5000), matrix("b", 16384, 5000)}) == "gemm_wgmma");
}

TEST_CASE("the portable option, and any other chip, get no wgmma") {
  for (const Int m : {16, 4096}) {
    Signature signature = signature_from("c = a @ b.T", {matrix("a", m, 4096), matrix("b", 4096, 4096)});
    for (const int arch : {80, 90, 100, 120}) {
      signature.options.portable = arch == 90;
      const Launch launch = plan(signature, target_for(arch)).steps.at(0).launches.at(0);
      CHECK(launch.kernel.template_name == "gemm_mma");
      CHECK(render(launch.kernel).find(kHopperLine) == std::string::npos);
    }
  }
}

TEST_CASE("one stride of planes serves batch axes that interleave or repeat") {
  const View view = {0, bf16, {{5, 2, 4, 24, 72}, {24 * 4 * 72, 0, 72, 4 * 72, 1}, 8}};
  const Parameters::TensorMap map = tensor_map_of(view, 16, false);
  CHECK(planes_of(view).layout.strides == Dims{96, 0, 1});
  CHECK(map.extents == decltype(map.extents){72, 24, (4 * 96) + 4});
  CHECK(map.byte_strides == decltype(map.byte_strides){4 * 72 * 2, 72 * 2});
  CHECK(map.address.offset == 16);
}

TEST_CASE("a repeated line is not copied out") {
  const std::string program = "c = broadcast_to(v, (1000000, 4096)) @ b";
  for (const std::string dtype : {"bf16", "f8e4m3"}) {
    const Signature signature =
        signature_from(program, {"v=" + dtype + "[4096]", "b=" + dtype + "[4096,2048]"});
    CHECK(plan(signature, target_for(90)).workspace_bytes < (32 << 20));
  }
}

TEST_CASE("every candidate fits the shared memory of every architecture") {
  for (const int arch : {75, 80, 86, 90, 120}) {
    const Target target = target_for(arch);
    for (const DType dtype : mixed_dtypes()) {
      const Program program =
          program_for(signature_from("c = a @ a.T", {"a=" + to_string(dtype, {256, 1024})}), target);
      for (const Candidate& candidate : StepCandidates(program, program.steps.at(0), target).all()) {
        INFO(candidate.reason << ", on " << target.name());
        for (const Launch& launch : candidate.launches) CHECK(launch.shared_bytes <= target.shared_bytes);
      }
    }
  }
}

TEST_CASE("an extent beyond TMA's coordinates gets a portable kernel") {
  CHECK(cut_of("c = a @ b.T", {matrix("a", Int{1} << 31, 64), matrix("b", 64, 64)}) == "gemm_mma");
}

}  // namespace
}  // namespace kiln::test
