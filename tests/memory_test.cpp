// Where device memory comes from, how much of it may be had, and when it goes back.
#include <future>

#include "runtime/cuda/library.hpp"
#include "tests/support/application.hpp"

namespace kiln::test {
namespace {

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

Settings limited_to(Int bytes) {
  Settings chosen = settings();
  chosen.memory_limit = bytes;
  return chosen;
}

TEST_CASE("usage counts tensors, scratch and workspaces, and remembers its peak") {
  Runtime counted(settings());
  {
    const Tensor x = counted.empty(f32, {1000});
    CHECK(counted.memory_usage().bytes == 4000);
    CHECK(counted.memory_usage().pool_bytes >= 4000);
    const Operation reverse = counted.prepare("x = x[::-1]", {{"x", x}});
    CHECK(counted.memory_usage().bytes == 4000 + 4096);
    CHECK(reverse.workspace_bytes() == 4096);
    counted.run("x = x[::-1]", {{"x", x}});
    CHECK(counted.memory_usage().bytes == 4000 + 4096);
  }
  counted.synchronize();
  CHECK(counted.memory_usage().bytes == 0);
  CHECK(counted.memory_usage().peak_bytes == 4000 + 4096 + 4096);
}

TEST_CASE("a call that would pass the limit writes nothing, and works once there is room") {
  Runtime limited(limited_to(1000));
  const Tensor x = to_device(limited, integers_of(i32, {1, 2, 3}));
  std::optional<Tensor> ballast = limited.empty(u8, {988});
  const auto call = [&] { return limited.run("x += 1; y = x[::-1] * 2", {{"x", x}}).at("y"); };
  check_error(call, ErrorCode::out_of_memory, {"12 bytes", "limit is 1000", "holds 1000"});
  check_close(to_host(limited, x), integers_of(i32, {1, 2, 3}));
  ballast.reset();
  check_close(to_host(limited, call()), integers_of(i32, {8, 6, 4}));
  CHECK(limited.memory_usage().peak_bytes == 1000);
}

TEST_CASE("a dropped workspace does not count against the limit") {
  Runtime limited(limited_to(4096));
  limited.prepare(signature_from("x = x[::-1]", {"x=f32[1000]"}));
  CHECK(limited.empty(u8, {4096}).size() == 4096);
  for (int round = 0; round < 2; ++round) {
    cuda::ContextHandle context = nullptr;
    ok(driver().cuCtxCreate_v2(&context, 0, driver().device(0)));
    CHECK_NOTHROW(limited.prepare(signature_from("x = x[::-1]", {"x=f32[1000]"})));
    ok(driver().cuCtxDestroy_v2(context));
  }
}

TEST_CASE("a tensor that was dropped in a capture goes back though its stream is never used again") {
  Runtime limited(limited_to(1000));
  {
    const Stream brief = limited.create_stream();
    std::optional<Tensor> x = limited.empty(u8, {1000}, brief);
    const Recording recording(driver(), brief, [&] { x.reset(); });
  }
  CHECK(limited.empty(u8, {1000}).size() == 1000);
}

TEST_CASE("the limit may come from the environment, and a bad one is refused") {
  check_error([] { const Runtime none(limited_to(-1)); }, ErrorCode::argument, {"memory limit", "negative"});
  const ScopedVariable limit("KILN_MEMORY_LIMIT", "1K");
  check_error([] { Runtime(settings()).empty(u8, {1025}); }, ErrorCode::out_of_memory, {"limit is 1024"});
  CHECK(Runtime(limited_to(2000)).empty(u8, {1025}).size() == 1025);
  const ScopedVariable bad("KILN_MEMORY_LIMIT", "lots");
  check_error([] { const Runtime none(settings()); }, ErrorCode::argument, {"KILN_MEMORY_LIMIT", "lots"});
}

TEST_CASE("a full GPU is an error that the runtime and a capture get over") {
  Runtime counted(settings());
  const Stream stream = counted.create_stream();
  const Tensor x = to_device(counted, integers_of(i32, {1}));
  const auto exhaust = [&] {
    check_error([&] { counted.empty(u8, {Int{1} << 42}, stream); }, ErrorCode::out_of_memory, {"full"});
    counted.assign(x, x + 1, stream);
  };
  exhaust();
  Recording(driver(), stream, exhaust).replay();
  check_close(to_host(counted, x, stream), integers_of(i32, {3}));
  CHECK(counted.memory_usage().peak_bytes == 4);
}

// It never uses a byte twice, so it has no need to mind the streams.
struct Arena final : Allocator {
  struct Piece {
    std::size_t bytes;
    void* stream;
    bool operator==(const Piece&) const = default;
  };

  void* allocate(std::size_t bytes, int device, const Stream& stream) override {
    CHECK(device == 0);
    CHECK(cuda::context_of(driver(), stream.handle()) == current_context());
    CHECK(cuda::capturing_graph(driver(), stream.handle()) == nullptr);
    if (is_broken) throw std::logic_error("broken");
    if (used + static_cast<Int>(bytes) > memory.size()) return nullptr;
    void* pointer = memory.slice(0, used, {}).data();
    used += round_up(static_cast<Int>(bytes), 256);
    pieces[pointer] = {bytes, stream.handle()};
    return pointer;
  }

  void deallocate(void* pointer, std::size_t bytes, int /*device*/, const Stream& stream) noexcept override {
    const auto found = pieces.find(pointer);
    if (found != pieces.end() && found->second == Piece{bytes, stream.handle()}) {
      pieces.erase(found);
    } else {
      ++bad_frees;
    }
  }

  const Tensor memory = runtime().empty(u8, {1 << 16});
  Int used = 0;
  std::map<void*, Piece> pieces;
  int bad_frees = 0;
  bool is_broken = false;
};

Settings drawing_on(std::shared_ptr<Allocator> allocator) {
  Settings chosen = settings();
  chosen.allocator = std::move(allocator);
  return chosen;
}

TEST_CASE("tensors, scratch, workspaces and graphs come from the caller's allocator, and go back") {
  const auto arena = std::make_shared<Arena>();
  Runtime guest(drawing_on(arena));
  const Stream stream = guest.create_stream();
  {
    const Tensor x = to_device(guest, integers_of(i32, {1, 2, 3}), stream);
    CHECK(arena->pieces.at(x.data()) == Arena::Piece{12, stream.handle()});
    guest.run("x = x[::-1]", {{"x", x}}, stream);
    CHECK(arena->used == 512);
    const Operation reverse = guest.prepare("x = x[::-1]", {{"x", x}});
    std::optional<Tensor> dropped = guest.empty(i32, {1}, stream);
    std::optional<Tensor> y;
    const Recording recording(driver(), stream, [&] {
      dropped.reset();
      reverse.launch({x}, stream);
      y = guest.eval(x * 2, stream);
      CHECK(arena->pieces.size() == 4);
    });
    recording.replay();
    CHECK(arena->pieces.contains(y.value().data()));
    check_close(to_host(guest, y.value(), stream), integers_of(i32, {2, 4, 6}));
  }
  // The driver lets go of a graph's memory on a thread of its own.
  for (int wait = 0; wait < 1000 && !arena->pieces.empty(); ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    guest.synchronize(stream);
  }
  CHECK(arena->pieces.empty());
  CHECK(arena->bad_frees == 0);
  CHECK(guest.memory_usage().bytes == 0);
}

TEST_CASE("an allocator that is full, throws or misaligns leaves the runtime usable") {
  const auto arena = std::make_shared<Arena>();
  Runtime guest(drawing_on(arena));
  check_error([&] { guest.empty(u8, {1 << 17}); }, ErrorCode::out_of_memory, {"allocator has no room"});
  arena->is_broken = true;
  CHECK_THROWS_AS(guest.empty(u8, {1}), std::logic_error);
  arena->is_broken = false;
  arena->used = 8;
  check_error([&] { guest.empty(u8, {1}); }, ErrorCode::argument, {"not aligned"});
  CHECK(arena->pieces.empty());
  CHECK(guest.memory_usage().peak_bytes == 0);
  arena->used = 0;
  check_close(to_host(guest, guest.eval(Expr(6) * 7)), filled(i64, {}, 42));
}

TEST_CASE("an allocator lives until its last tensor has gone") {
  auto arena = std::make_shared<Arena>();
  const std::weak_ptr<Arena> watched = arena;
  std::optional<Tensor> x = Runtime(drawing_on(std::move(arena))).empty(u8, {1});
  CHECK(!watched.expired());
  x.reset();
  CHECK(watched.expired());
}

TEST_CASE("a runtime that ends gives back the workspaces that were dropped") {
  const auto arena = std::make_shared<Arena>();
  {
    Runtime guest(drawing_on(arena));
    guest.prepare(signature_from("x = x[::-1]", {"x=f32[8]"}));
    CHECK(arena->pieces.size() == 1);
  }
  CHECK(arena->pieces.empty());
  CHECK(arena.use_count() == 1);
}

TEST_CASE("a workspace goes back to the caller's allocator only after its kernels have run") {
  if (!has_gpu_or_skip()) return;
  const auto arena = std::make_shared<Arena>();
  Runtime guest(drawing_on(arena));
  const Stream busy = guest.create_stream();
  const Stream idle = guest.create_stream();
  const Tensor x = runtime().empty(i32, {3});
  std::optional<Operation> reverse = guest.prepare("x = x[::-1]", {{"x", x}});
  const Gate gate(busy);
  reverse->launch({x}, busy);
  reverse.reset();
  const auto opener = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    gate.open();
  });
  guest.synchronize(idle);
  CHECK(arena->pieces.empty());
  CHECK(!gate.is_holding());
  opener.wait();
}

}  // namespace
}  // namespace kiln::test
