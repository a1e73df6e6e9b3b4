// Calls on a partition of a GPU that is too small for large clusters.
#include "tests/support/partition.hpp"

#include "runtime/plan/plan.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/plan_checks.hpp"
#include "tools/demo/examples.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

// On a whole H100, each is planned with clusters.
std::vector<Signature> clustered_calls() {
  return {signature_from("y = softmax(x)", {"x=bf16[8,128256]"}),
          signature_from("y = layer_norm(x)", {"x=f32[4,300000]"}),
          signature_from("y = a @ b", {"a=bf16[16,8192]", "b=bf16[8192,1024]"}),
          signature_from("y = a @ b.T", {"a=bf16[4096,1024]", "b=bf16[4096,1024]"})};
}

TEST_CASE("plans keep to a limit on clusters") {
  for (const Signature& signature : clustered_calls()) {
    INFO(signature.program);
    Target target = target_for(90);
    CHECK(plan(signature, target).steps.back().launches.back().cluster > 1);
    for (target.cluster_limit = 7; target.cluster_limit > 0; --target.cluster_limit) {
      CHECK_NOTHROW(check_planning(signature, target));
    }
  }
}

TEST_CASE("the SMs that a split of 120 leaves run any call, from a bundle's kernels too") {
  if (!has_gpu_or_skip() || !can_partition_or_skip(120)) return;
  const Partition partition(120, Partition::Part::remainder);
  const Stream stream = partition.stream();
  const TemporaryFolder folder;
  Settings chosen = with_cache_in(folder.path());
  chosen.log = [](LogLevel, const std::string&) {};
  for (const Signature& signature : clustered_calls()) {
    INFO(signature.program);
    Arguments arguments;
    for (const auto& [name, type] : signature.parameters) {
      const auto& spec = std::get<TensorSpec>(type);
      arguments.push_back({name, to_device(runtime(), random(spec.dtype, spec.shape))});
    }
    const HostArray expected = to_host(runtime(), runtime().run(signature.program, arguments).at("y"));
    chosen.strict = false;
    Runtime(chosen).prewarm(Resource::in_memory(write_workload({{op_of(signature)}})));
    for (const bool is_strict : {true, false}) {
      chosen.strict = is_strict;
      Runtime host(chosen);
      const Tensor y = host.run(signature.program, arguments, stream).at("y");
      check_close(to_host(host, y, stream), expected, {16, signature.parameters.size() > 1 ? 1e-2 : 1e-6});
    }
  }
}

TEST_CASE("products in pieces give the same bits on those SMs, while the rest of the card is busy") {
  if (!has_gpu_or_skip() || !can_partition_or_skip(120)) return;
  const Partition partition(120, Partition::Part::remainder);
  const Stream busy = runtime().create_stream();
  const std::string program = "c = a @ b.T";
  for (const auto& [m, n, k, piece] :
       {std::tuple(520, 520, 20008, "stretches"), {256, 17152, 512, "the last"}}) {
    const Inputs inputs = {{"a", random(bf16, {m, k})}, {"b", random(bf16, {n, k})}};
    const Options options = {.candidate = candidate_that(piece, program, inputs)};
    Arguments arguments;
    for (const Input& input : inputs) {
      arguments.push_back({input.name, to_device(runtime(), std::get<HostArray>(input.value))});
    }
    runtime().synchronize();
    for (const Stream& stream : {runtime().create_stream(), partition.stream()}) {
      const auto bytes = [&] {
        return to_host(runtime(), runtime().run(program, arguments, stream, options).at("c"), stream).bytes;
      };
      const auto first = bytes();
      int differences = 0;
      for (int turn = 0; turn < 100; ++turn) {
        runtime().run(program, arguments, busy, options);
        differences += bytes() == first ? 0 : 1;
      }
      CHECK(differences == 0);
    }
    runtime().synchronize(busy);
  }
}

TEST_CASE("those SMs run the demo's operations") {
  if (!has_gpu_or_skip() || !can_partition_or_skip(120)) return;
  const Partition partition(120, Partition::Part::remainder);
  const Stream stream = partition.stream();
  for (const demo::Example& example : demo::examples(false)) {
    INFO(example.program);
    Arguments arguments;
    for (std::size_t i = 0; i < example.names.size(); ++i) {
      arguments.push_back({example.names[i], to_device(runtime(), example.inputs[i], stream)});
    }
    const Outputs outputs = runtime().run(example.program, arguments, stream);
    const Tensor result =
        outputs.empty() ? std::get<Tensor>(arguments.front().value) : outputs.at(example.result);
    CHECK(example.largest_error(to_host(runtime(), result, stream)) <= example.tolerance);
  }
}

}  // namespace
}  // namespace kiln::test
