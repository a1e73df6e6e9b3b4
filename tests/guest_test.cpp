// Living in someone else's process: their contexts, their devices and their streams.
#include <future>

#include "runtime/cuda/library.hpp"
#include "runtime/dispatch/call_cache.hpp"
#include "runtime/workload/notation.hpp"
#include "tests/support/application.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

TEST_CASE("a thread with no context is left with none") {
  REQUIRE(current_context() == nullptr);
  check_close(to_host(runtime(), runtime().eval(Expr(1) + 1)), filled(i64, {}, 2));
  check_error([] { runtime().run("y = q", {}); }, ErrorCode::name);
  CHECK(current_context() == nullptr);
}

TEST_CASE("a call with other options never takes an earlier call's plan") {
  const cuda::ContextScope scope(driver(), cuda::primary_context(driver(), 0));
  std::vector<Options> each = {{}, {.candidate = 1}};
  for (const Switch& option : kSwitches) each.emplace_back().*option.member ^= true;
  std::set<std::string> keys;
  for (const Options& options : each) keys.insert(CallCache::key_of(scope.context(), "y = 1", {}, options));
  CHECK(keys.size() == each.size());
}

TEST_CASE("Kiln works in the caller's context and stream, on the caller's memory") {
  const Operation elsewhere = runtime().prepare(signature_from("x = 1", {"x=i32[3]"}));
  // A second context may well get the first one's handle.
  for (int round = 0; round < 2; ++round) {
    cuda::ContextHandle context = nullptr;
    cuda::StreamHandle handle = nullptr;
    cuda::Address memory = 0;
    ok(driver().cuCtxCreate_v2(&context, 0, driver().device(0)));
    ok(driver().cuStreamCreate(&handle, 1));
    ok(driver().cuMemAlloc_v2(&memory, 12));
    const Stream stream = Stream::wrap(handle);
    const Tensor x = Tensor::wrap(std::bit_cast<void*>(memory), i32, {3});
    runtime().assign(x, 5, stream);
    CHECK(current_context() == context);
    check_error([&] { elsewhere.launch({x}, stream); }, ErrorCode::argument, {"another context"});

    ok(driver().cuCtxPopCurrent_v2(&context));
    runtime().assign(x, x + sum(x), stream);
    check_close(to_host(runtime(), x, stream), filled(i32, {3}, 20));
    CHECK(current_context() == nullptr);
    ok(driver().cuStreamDestroy_v2(handle));
    ok(driver().cuCtxDestroy_v2(context));
  }
}

TEST_CASE("what one thread has warmed, a new one launches") {
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2, 3}));
  runtime().run("x += 5", {{"x", x}});
  const Operation operation = runtime().prepare("x *= 2", {{"x", x}});
  const Counters before = runtime().counters();
  const auto context_after = std::async(std::launch::async, [&] {
                               runtime().run("x += 5", {{"x", x}});
                               operation.launch({x});
                               return current_context();
                             }).get();
  CHECK(context_after == nullptr);
  CHECK(runtime().counters().missed == before.missed);
  CHECK(runtime().counters().cached == before.cached);
  check_close(to_host(runtime(), x), integers_of(i32, {22, 24, 26}));
}

TEST_CASE("contexts may take turns, end and begin, and share one compile") {
  const TemporaryFolder folder;
  Runtime shared(with_cache_in(folder.path()));
  const auto create = [] {
    cuda::ContextHandle context = nullptr;
    ok(driver().cuCtxCreate_v2(&context, 0, driver().device(0)));
    ok(driver().cuCtxPopCurrent_v2(nullptr));
    return context;
  };
  const auto use = [&](cuda::ContextHandle context, Int value) {
    const cuda::ContextScope scope(driver(), context);
    const Tensor y = shared.eval(to_device(shared, integers_of(i32, {value, 1})) * 3);
    check_close(to_host(shared, y), integers_of(i32, {3 * value, 3}));
    CHECK(current_context() == context);
  };
  cuda::ContextHandle first = create();
  cuda::ContextHandle second = create();
  for (Int turn = 0; turn < 6; ++turn) use(turn % 2 == 0 ? first : second, turn);
  const Operation orphan = [&] {
    const cuda::ContextScope scope(driver(), first);
    return shared.prepare({"x = x[:0]", {{"x", TensorSpec{i32, {0}}}}});
  }();
  ok(driver().cuCtxDestroy_v2(first));
  first = create();
  for (Int turn = 0; turn < 6; ++turn) use(turn % 2 == 0 ? first : second, -turn);
  CHECK(shared.counters().compiled == 1);
  {
    // The new context may have the old one's handle.
    const cuda::ContextScope scope(driver(), first);
    check_error([&] { orphan.launch({shared.empty(i32, {0})}); }, ErrorCode::argument, {"another context"});
  }
  ok(driver().cuCtxDestroy_v2(first));
  ok(driver().cuCtxDestroy_v2(second));
}

TEST_CASE("a stream has the priority that it was asked for, within the GPU's range") {
  const auto priority_of = [](int asked) {
    const Stream stream = runtime().create_stream(asked);
    const cuda::ContextScope scope(driver(), cuda::context_of(driver(), stream.handle()));
    int priority = 1;
    ok(driver().cuStreamGetPriority(stream.handle(), &priority));
    return priority;
  };
  CHECK(priority_of(0) == 0);
  CHECK(priority_of(-1) == -1);
  CHECK(priority_of(1000) == 0);
  CHECK(priority_of(-1000) == priority_of(-999));
  CHECK(priority_of(-1000) < 0);
}

TEST_CASE("an event makes an urgent stream wait for a slow one") {
  if (!has_gpu_or_skip()) return;
  const Stream slow = runtime().create_stream();
  const Stream urgent = runtime().create_stream(-1000);
  const Tensor x = to_device(runtime(), integers_of(i32, {1}));
  const Operation add = runtime().prepare("x += 1", {{"x", x}});
  const Operation scale = runtime().prepare("x *= 10", {{"x", x}});
  const Gate gate(slow);
  add.launch({x}, slow);
  const Event added = runtime().record(slow);
  added.hold_back(urgent);
  scale.launch({x}, urgent);
  const Event scaled = runtime().record(urgent);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(!added.is_reached());
  CHECK(!scaled.is_reached());
  gate.open();
  scaled.synchronize();
  CHECK(added.is_reached());
  check_close(to_host(runtime(), x, urgent), integers_of(i32, {20}));
}

TEST_CASE("an event reaches the driver, and outlives its stream and its runtime") {
  std::size_t (*waits)(void*, void*) = nullptr;
  cuda::Library(emulated().driver).resolve(waits, "kilnEmulatorWaits");
  std::optional<Event> event;
  {
    Runtime brief(emulated());
    const Stream first = brief.create_stream();
    const Stream second = brief.create_stream();
    const std::size_t before = waits(second.handle(), first.handle());
    event = brief.record(first);
    event->hold_back(second);
    CHECK(waits(second.handle(), first.handle()) == before + 1);
  }
  event->hold_back({});
  event->synchronize();
  CHECK(event->is_reached());
}

TEST_CASE("a fault is thrown once, by the runtime that launched it") {
  Runtime other(settings());
  const Tensor x = to_device(runtime(), random(f32, {4, 2}));
  runtime().eval(pack_segments(x, to_device(runtime(), integers_of(i32, {-1})), 2));
  CHECK_NOTHROW(other.synchronize());
  check_error([] { runtime().check(); }, ErrorCode::device_fault, {"pack_segments", "negative"});
  CHECK_NOTHROW(runtime().check());
}

TEST_CASE("a tensor from another GPU is refused") {
  Runtime first(emulated(0));
  Runtime second(emulated(1));
  const Tensor x = to_device(second, integers_of(i32, {1}));
  check_error([&] { first.run("y = -x", {{"x", x}}); }, ErrorCode::argument, {"'x' is on GPU 1"});
  check_error([&] { to_host(first, x); }, ErrorCode::argument, {"on GPU 1"});
  const Stream stream = second.create_stream();
  check_close(to_host(first, first.eval(-x, stream), stream), integers_of(i32, {-1}));
  check_error([] { const Runtime third(emulated(2)); }, ErrorCode::no_device, {"no GPU 2"});
}

TEST_CASE("one runtime serves two GPUs, and counts each one's memory") {
  const std::array streams = {Runtime(emulated(0)).create_stream(), Runtime(emulated(1)).create_stream()};
  Runtime both(emulated());
  const Tensor x = to_device(both, integers_of(i32, {1, 2}), streams[0]);
  const Tensor y = to_device(both, integers_of(i32, {3, 4, 5, 6}), streams[1]);
  for (int turn = 0; turn < 3; ++turn) {
    both.assign(x, -x, streams[0]);
    both.assign(y, -y, streams[1]);
  }
  check_close(to_host(both, x, streams[0]), integers_of(i32, {-1, -2}));
  check_close(to_host(both, y, streams[1]), integers_of(i32, {-3, -4, -5, -6}));
  CHECK(both.memory_usage(streams[0]).bytes == 8);
  CHECK(both.memory_usage(streams[1]).bytes == 16);
}

TEST_CASE("the emulator stops a kernel that leaves its allocation") {
  Runtime strict(emulated());
  const cuda::Driver& emulator = cuda::Driver::load(emulated().driver);
  cuda::ContextHandle doomed = nullptr;
  cuda::Address memory = 0;
  ok(emulator.cuCtxCreate_v2(&doomed, 0, 0));
  ok(emulator.cuMemAlloc_v2(&memory, 16));
  strict.assign(Tensor::wrap(std::bit_cast<void*>(memory), i32, {5}), 0);
  check_error([&] { strict.synchronize(); }, ErrorCode::driver, {"ILLEGAL_ADDRESS"});
  ok(emulator.cuCtxDestroy_v2(doomed));
}

}  // namespace
}  // namespace kiln::test
