// Living in someone else's process: their contexts, their streams and their graphs.
#include <future>

#include "runtime/cuda/context.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/dispatch/call_cache.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/devices.hpp"

namespace kiln::test {
namespace {

const cuda::Driver& driver() { return cuda::Driver::load(settings().driver); }
void ok(cuda::Status status) {
  REQUIRE(driver().status_name(status) == driver().status_name(cuda::kSuccess));
}
cuda::ContextHandle current_context() { return cuda::context_of(driver(), nullptr); }

// What an application does to record work in global mode, and to replay it.
class Recording {
 public:
  Recording(const cuda::Driver& used, const Stream& stream, const std::function<void()>& work)
      : driver_(used), scope_(used, cuda::context_of(used, stream.handle())), stream_(stream) {
    ok(used.cuStreamBeginCapture_v2(stream.handle(), cuda::kGlobalCapture));
    CHECK_NOTHROW(work());
    cuda::Graph graph = nullptr;
    ok(used.cuStreamEndCapture(stream.handle(), &graph));
    ok(used.cuGraphInstantiateWithFlags(&exec_, graph, 0));
    ok(used.cuGraphDestroy(graph));
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { driver_.cuGraphExecDestroy(exec_); }

  void replay() const { ok(driver_.cuGraphLaunch(exec_, stream_.handle())); }

 private:
  const cuda::Driver& driver_;
  cuda::ContextScope scope_;
  Stream stream_;
  cuda::GraphExec exec_ = nullptr;
};

TEST_CASE("a thread with no context is left with none") {
  REQUIRE(current_context() == nullptr);
  check_close(to_host(runtime(), runtime().eval(Expr(1) + 1)), filled(i64, {}, 2));
  check_error([] { runtime().run("y = q", {}); }, ErrorCode::name);
  CHECK(current_context() == nullptr);
}

TEST_CASE("a call with other options never takes an earlier call's plan") {
  const cuda::ContextScope scope(driver(), cuda::primary_context(driver(), 0));
  const std::vector<Options> each = {{},
                                     {.dependent_launch = false},
                                     {.candidate = 1},
                                     {.exact_shapes = true},
                                     {.fast_math = true},
                                     {.portable = true}};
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

TEST_CASE("a tensor outlives its runtime and its stream's last handle") {
  std::optional<Tensor> x;
  {
    Runtime brief(settings());
    const Stream stream = brief.create_stream();
    x = brief.eval(Expr(6) * 7, stream);
  }
  check_close(to_host(runtime(), x.value()), filled(i64, {}, 42));
}

TEST_CASE("a recorded stream finishes with a tensor before its memory is reused") {
  const Stream owner = runtime().create_stream();
  const Stream user = runtime().create_stream();
  const Int size = is_emulated(settings()) ? 1 << 10 : 1 << 24;
  const Tensor total = to_device(runtime(), filled(i64, {}, 0));
  {
    const Tensor x = runtime().empty(i32, {size}, owner);
    runtime().assign(x, 1, owner);
    runtime().synchronize(owner);
    for (int i = 0; i < 100; ++i) runtime().assign(total, total + sum(x), user);
    x.record_stream(user);
  }
  runtime().assign(runtime().empty(i32, {size}, owner), 0, owner);
  check_close(to_host(runtime(), total, user), filled(i64, {}, static_cast<double>(100 * size)));
}

TEST_CASE("a tensor from one thread's default stream is freed in order by another thread") {
  const Stream per_thread = Stream::wrap(std::bit_cast<void*>(cuda::kPerThreadStream));
  const Int size = is_emulated(settings()) ? 1 << 10 : 1 << 24;
  const Tensor total = to_device(runtime(), filled(i64, {}, 0));
  std::optional<Tensor> x = runtime().empty(i32, {size}, per_thread);
  runtime().assign(*x, 1, per_thread);
  for (int i = 0; i < 100; ++i) runtime().assign(total, total + sum(*x), per_thread);
  std::async(std::launch::async, [&] {
    x.reset();
    runtime().assign(runtime().empty(i32, {size}, per_thread), 0, per_thread);
    // Driver 580 hangs a thread that ends with work pending on its default stream.
    runtime().synchronize(per_thread);
  }).get();
  check_close(to_host(runtime(), total, per_thread), filled(i64, {}, static_cast<double>(100 * size)));
}

TEST_CASE("a fault is thrown once, by the runtime that launched it") {
  Runtime other(settings());
  const Tensor x = to_device(runtime(), random(f32, {4, 2}));
  runtime().eval(pack_segments(x, to_device(runtime(), integers_of(i32, {-1})), 2));
  CHECK_NOTHROW(other.synchronize());
  check_error([] { runtime().check(); }, ErrorCode::device_fault, {"pack_segments", "negative"});
  CHECK_NOTHROW(runtime().check());
}

// The rest use the emulator even beside a GPU: it counts its memory, and has two devices.
Settings emulated(int device = 0) {
  return with_emulator({.cache_dir = settings().cache_dir, .device = device});
}

TEST_CASE("all memory comes back") {
  Runtime counted(emulated());
  std::size_t (*allocated_bytes)() = nullptr;
  cuda::Library(emulated().driver).resolve(allocated_bytes, "kilnEmulatorAllocatedBytes");
  const Stream stream = counted.create_stream();
  counted.synchronize(stream);
  const std::size_t before = allocated_bytes();
  {
    const Tensor x = to_device(counted, random(i32, {100}), stream);
    std::optional<Tensor> dropped = counted.eval(x - max(x), stream);
    const Operation operation = counted.prepare("x = x[::-1]", {{"x", x}});
    const Recording recording(cuda::Driver::load(emulated().driver), stream, [&] {
      dropped.reset();
      counted.eval(x - max(x), stream);
      operation.launch({x}, stream);
    });
    CHECK(allocated_bytes() > before);
  }
  counted.synchronize(stream);
  CHECK(allocated_bytes() == before);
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
