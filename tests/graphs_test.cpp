// Calls that an application captures into its graphs.
#include "tests/support/application.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

TEST_CASE("a captured call compiles, keeps its scratch, and replays on new data") {
  const Stream stream = runtime().create_stream();
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2, 3}), stream);
  const Tensor step = to_device(runtime(), filled(i32, {}, 10), stream);
  std::optional<Tensor> dropped = runtime().empty(i32, {3}, stream);
  std::optional<Tensor> dropped_from_default_stream = runtime().empty(i32, {3});
  runtime().prepare(signature_from("y = x - max(x)", {"x=i32[3]"}));
  Outputs outputs;
  const Recording recording(driver(), stream, [&] {
    dropped.reset();
    dropped_from_default_stream.reset();
    outputs = runtime().run("x = x[::-1] + step; y = x * sum(x) * 3", {{"x", x}, {"step", step}}, stream);
    check_error([&] { runtime().synchronize(stream); }, ErrorCode::argument, {"captured"});
    check_error([&] { to_host(runtime(), x, stream); }, ErrorCode::argument, {"captured"});
    check_error([&] { runtime().upload(step, "abcd", 4, stream); }, ErrorCode::argument, {"captured"});
  });
  check_close(to_host(runtime(), x, stream), integers_of(i32, {1, 2, 3}));
  recording.replay();
  runtime().assign(step, 100, stream);
  recording.replay();
  check_close(to_host(runtime(), outputs.at("y"), stream),
              integers_of(i64, {111L * 1008, 112L * 1008, 113L * 1008}));
}

TEST_CASE("a graph outlives the operation and the runtime that it was captured from") {
  const Stream stream = runtime().create_stream();
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2, 3}), stream);
  std::optional<Operation> operation = Runtime(settings()).prepare("x = x[::-1] * 2", {{"x", x}});
  const Recording recording(driver(), stream, [&] { operation->launch({x}, stream); });
  operation.reset();
  for (int i = 0; i < 3; ++i) {
    runtime().synchronize(stream);
    recording.replay();
  }
  check_close(to_host(runtime(), x, stream), integers_of(i32, {24, 16, 8}));
}

TEST_CASE("each replay of a split reduction takes its own states, and not the last one's") {
  const Stream stream = runtime().create_stream();
  constexpr Int kSize = 1 << 20;
  const Tensor x = to_device(runtime(), filled(i32, {kSize}, 0), stream);
  const Tensor total = to_device(runtime(), filled(i64, {}, 0), stream);
  const Operation operation =
      runtime().prepare("x += 1; total += sum(x[::-1])", {{"x", x}, {"total", total}});
  REQUIRE(operation.workspace_bytes() > 0);
  const Recording recording(driver(), stream, [&] { operation.launch({x, total}, stream); });
  const Int replays = is_emulated(settings()) ? 3 : 2000;
  for (Int i = 0; i < replays; ++i) recording.replay();
  const Int expected = kSize * replays * (replays + 1) / 2;
  check_close(to_host(runtime(), total, stream), filled(i64, {}, static_cast<double>(expected)));
}

struct CapturedCall {
  std::string program;
  std::vector<std::pair<std::string, HostArray>> inputs;
};

// Each kind of step, and each kind of scratch.
std::vector<CapturedCall> every_operation() {
  const Int big = is_emulated(settings()) ? 64 : 1024;
  const HostArray lengths = integers_of(i32, {5, 0, 20, 7});
  const HostArray rows = random(f16, {32, 64});
  return {{"y = x * 2 + 1", {{"x", rows}}},
          {"y = x.T", {{"x", random(f32, {big, big})}}},
          {"y = sum(x)", {{"x", random(f32, {1 << 18})}}},
          {"y = softmax(x)", {{"x", rows}}},
          {"y = relu(a @ a.T)", {{"a", random(bf16, {big, big})}}},
          {"y = a @ a.T", {{"a", random(f16, {8, 4099})}}},
          {"y = a @ a", {{"a", random(f32, {big, big})}}},
          {"y = x[n]", {{"x", rows}, {"n", lengths}}},
          {"y = unpack_segments(pack_segments(x, n, 20), n, 32)", {{"x", rows}, {"n", lengths}}},
          {"y = segment_sum(x, n)", {{"x", rows}, {"n", lengths}}},
          {"y = segment_matmul(x, w, n)", {{"x", rows}, {"w", random(f16, {4, 64, 64})}, {"n", lengths}}},
          {"y = n * 3; bump(y, grid=1, block=4)", {{"n", lengths}}}};
}

void define_bump(Runtime& runtime) {
  runtime.define(
      UserKernel{"bump", "i32* y", {"", R"(extern "C" __global__ void bump(int* y) { ++y[threadIdx.x]; })"}});
}

Arguments upload(Runtime& runtime, const CapturedCall& each, const Stream& stream) {
  Arguments arguments;
  for (const auto& [name, array] : each.inputs) {
    arguments.push_back({name, to_device(runtime, array, stream)});
  }
  return arguments;
}

TEST_CASE("every operation is captured, cold or warm, and replays to the bits of a plain call") {
  const TemporaryFolder folder;
  Runtime fresh(with_cache_in(folder.path()));
  define_bump(fresh);
  const Stream stream = fresh.create_stream();
  for (const CapturedCall& each : every_operation()) {
    INFO(each.program);
    const Arguments arguments = upload(fresh, each, stream);
    for (const bool is_cold : {true, false}) {
      const Int compiled = fresh.counters().compiled;
      Outputs outputs;
      const Recording recording(driver(), stream,
                                [&] { outputs = fresh.run(each.program, arguments, stream); });
      CHECK((fresh.counters().compiled > compiled) == is_cold);
      recording.replay();
      const HostArray plain = to_host(fresh, fresh.run(each.program, arguments, stream).at("y"), stream);
      CHECK((to_host(fresh, outputs.at("y"), stream).bytes == plain.bytes));
    }
  }
}

TEST_CASE("once its kernels are loaded, no call waits for the GPU, in a capture or outside one") {
  if (!has_gpu_or_skip()) return;
  const Stream stream = runtime().create_stream();
  define_bump(runtime());
  for (const CapturedCall& each : every_operation()) {
    INFO(each.program);
    const Arguments arguments = upload(runtime(), each, stream);
    // It leaves a workspace to be freed, and the next runtime has yet to plan the call.
    runtime().prepare(each.program, arguments);
    Runtime unplanned(settings());
    define_bump(unplanned);
    const Gate gate(runtime().create_stream());
    const Recording recording(driver(), stream, [&] {
      unplanned.run(each.program, arguments, stream);
      unplanned.run(each.program, arguments, stream);
      CHECK(gate.is_holding());
    });
    unplanned.run(each.program, arguments, stream);
    CHECK(gate.is_holding());
    gate.open();
  }
}

TEST_CASE("a graph's scratch is its own, whatever runs after its capture and beside its replays") {
  const Int size = is_emulated(settings()) ? 1 << 16 : 1 << 22;
  const Stream stream = runtime().create_stream();
  const Stream beside = runtime().create_stream();
  const Tensor x = to_device(runtime(), random(f32, {size}));
  const Tensor larger = to_device(runtime(), random(f32, {2, size}));
  const Operation prepared = runtime().prepare("y = sum(x)", {{"x", x}});
  REQUIRE(prepared.workspace_bytes() > 0);
  const HostArray expected = to_host(runtime(), runtime().eval(sum(x)));

  constexpr Int kReplays = 100;
  const Tensor sums = runtime().empty(f32, {kReplays});
  const Tensor others = runtime().empty(f32, {kReplays});
  std::optional<Tensor> total;
  const Recording recording(driver(), stream, [&] { total = runtime().eval(sum(x), stream); });
  const HostArray expected_larger = to_host(runtime(), runtime().eval(sum(larger), stream), stream);
  for (Int i = 0; i < kReplays; ++i) {
    runtime().assign(others.select(0, i), sum(larger), beside);
    recording.replay();
    runtime().assign(sums.select(0, i), total.value(), stream);
    runtime().assign(total.value(), -1.0, stream);
  }
  check_close(to_host(runtime(), sums, stream), filled(f32, {kReplays}, expected.at(0)));
  check_close(to_host(runtime(), others, beside), filled(f32, {kReplays}, expected_larger.at(0)));
}

TEST_CASE("an event's misuse is refused, and leaves the capture whole") {
  const Stream stream = runtime().create_stream();
  const Tensor x = to_device(runtime(), integers_of(i32, {1}));
  const Event outside = runtime().record(stream);
  const Recording recording(driver(), stream, [&] {
    check_error([&] { outside.hold_back(stream); }, ErrorCode::argument, {"outside the capture"});
    const Event inside = runtime().record(stream);
    check_error([&] { inside.is_reached(); }, ErrorCode::argument, {"recorded in a capture"});
    check_error([&] { inside.synchronize(); }, ErrorCode::argument, {"recorded in a capture"});
    runtime().assign(x, x + 1, stream);
  });
  recording.replay();
  check_close(to_host(runtime(), x, stream), integers_of(i32, {2}));
}

TEST_CASE("events fork and join a capture") {
  if (!has_gpu_or_skip()) return;
  const Stream trunk = runtime().create_stream();
  const Stream branch = runtime().create_stream();
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2}));
  const Recording recording(driver(), trunk, [&] {
    runtime().record(trunk).hold_back(branch);
    const Tensor doubled = runtime().eval(x * 2, branch);
    const Tensor total = runtime().eval(sum(x), trunk);
    runtime().record(branch).hold_back(trunk);
    runtime().assign(x, doubled + total, trunk);
  });
  recording.replay();
  recording.replay();
  check_close(to_host(runtime(), x, trunk), integers_of(i32, {22, 26}));
}

TEST_CASE("memory that is dropped during a capture is used again in it") {
  constexpr Int kSize = 1000;
  constexpr Int kSteps = 32;
  for (const auto& [step_growth, most_tensors] : {std::pair{0, 2}, {20, 10}, {-20, 3}}) {
    const Int growth = step_growth;
    INFO("growing by " << growth);
    Runtime counted(settings());
    const Stream stream = counted.create_stream();
    const Tensor x = to_device(counted, filled(i32, {}, 0), stream);
    std::vector<Tensor> kept;
    const Recording recording(driver(), stream, [&] {
      Tensor v = x.broadcast_to({1});
      for (Int step = 0; step < kSteps; ++step) {
        v = counted.eval(v.select(0, -1).broadcast_to({kSize + (growth * step)}) + 1, stream);
        kept.push_back(counted.eval(v.select(0, 0), stream));
      }
    });
    CHECK(counted.memory_usage().bytes <= (most_tensors * 4 * kSize) + (4 * kSteps) + 4);
    for (const int start : {10, 100}) {
      counted.assign(x, start, stream);
      recording.replay();
      for (Int step = 0; step < kSteps; ++step) {
        check_close(to_host(counted, kept[step], stream),
                    filled(i32, {}, static_cast<double>(start + step + 1)));
      }
    }
  }
}

TEST_CASE("a graph's dropped memory goes to no other graph, and to no call outside it") {
  const Stream stream = runtime().create_stream();
  void* dropped = nullptr;
  const Recording first(driver(), stream, [&] { dropped = runtime().empty(i32, {8}, stream).data(); });
  const Recording second(driver(), stream,
                         [&] { CHECK(runtime().empty(i32, {8}, stream).data() != dropped); });
  CHECK(runtime().empty(i32, {8}, stream).data() != dropped);
}

TEST_CASE("in a capture, dropped memory is used again only after the other streams that used it") {
  if (!has_gpu_or_skip()) return;
  const Stream trunk = runtime().create_stream();
  const Stream branch = runtime().create_stream();
  const Tensor total = to_device(runtime(), filled(i64, {}, 0));
  constexpr Int kSize = 1 << 22;
  const Recording recording(driver(), trunk, [&] {
    std::optional<Tensor> x = runtime().empty(i32, {kSize}, trunk);
    void* address = x->data();
    runtime().assign(*x, 1, trunk);
    runtime().record(trunk).hold_back(branch);
    for (int i = 0; i < 50; ++i) runtime().assign(total, total + sum(*x), branch);
    x->record_stream(branch);
    x.reset();
    CHECK(runtime().empty(i32, {kSize}, branch).data() != address);
    x = runtime().empty(i32, {kSize}, trunk);
    CHECK(x->data() == address);
    runtime().assign(*x, 0, trunk);
    runtime().record(branch).hold_back(trunk);
  });
  recording.replay();
  check_close(to_host(runtime(), total, trunk), filled(i64, {}, 50.0 * kSize));
}

}  // namespace
}  // namespace kiln::test
