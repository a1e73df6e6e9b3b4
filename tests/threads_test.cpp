// Many threads, and many shapes, on one runtime. `tools/sanitize.sh thread` runs these under ThreadSanitizer.
#include <malloc.h>

#include <future>
#include <latch>

#include "base/formatted.hpp"
#include "tests/support/application.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

struct Server {
  Settings with_own_files() const {
    Settings chosen = with_cache_in(folder / "cache");
    chosen.record = folder / "calls.json";
    return chosen;
  }

  const TemporaryFolder folder;
  Runtime shared{with_own_files()};
};

UserFunction scaling(const std::string& name, int factor) {
  const std::string text =
      formatted("template <class T> __device__ T {}(T x) {{ return x * {}; }}", name, factor);
  return {.name = name, .source = {"", text}, .takes_integers = true};
}

TEST_CASE_METHOD(Server, "16 threads share a runtime, its tensors and its operations") {
  constexpr int kThreads = 16;
  constexpr Int kRounds = 20;
  const Tensor ones = to_device(shared, filled(i32, {64}, 1));
  const Operation reverse = shared.prepare(signature_from("x = x[::-1] + 1", {"x=i32[64]"}));
  shared.define(scaling("triple", 3));
  std::latch start(kThreads);
  // Catch2's checks are for one thread, so each gives its count of wrong results.
  const auto work = [&](int thread) {
    const Stream stream = shared.create_stream(-(thread % 2));
    const Tensor workspace = shared.empty(u8, {static_cast<Int>(reverse.workspace_bytes())}, stream);
    const Tensor x = to_device(shared, filled(i32, {64}, thread), stream);
    start.arrive_and_wait();
    int wrong = 0;
    for (Int round = 1; round <= kRounds; ++round) {
      shared.define(scaling(formatted("idle{}", thread), static_cast<int>(round)));
      reverse.launch({x}, stream, &workspace);
      const Int count = 33 + ((thread + round) % 31);
      const Tensor total =
          shared.eval(sum(call("triple", {x.slice(0, 0, count)}) + ones.slice(0, 0, count)), stream);
      shared.record(stream).synchronize();
      wrong += to_host(shared, total, stream).integer(0) != count * ((3 * (thread + round)) + 1) ? 1 : 0;
      wrong += shared.memory_usage(stream).bytes <= 0 || shared.counters().compiled <= 0 ? 1 : 0;
    }
    return wrong;
  };
  std::vector<std::future<int>> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::async(std::launch::async, work, i);
  for (std::future<int>& thread : threads) CHECK(thread.get() == 0);
  const auto entries = std::filesystem::directory_iterator(folder / "cache/entries-v1.kiln");
  const auto is_kernel = [](const auto& entry) { return entry.path().extension() == ".cubin"; };
  CHECK(shared.counters().compiled == std::ranges::count_if(entries, is_kernel));
}

TEST_CASE_METHOD(Server, "a warm call begins and ends while another thread compiles") {
  const Tensor x = to_device(shared, integers_of(i32, {0}));
  const auto warm_call = [&] { return to_host(shared, shared.eval(x + 7)).integer(0); };
  warm_call();
  // This thread could sleep through one compile, but not through them all.
  int calls_within = 0;
  for (int attempt = 0; attempt < 20 && calls_within < 10; ++attempt) {
    const Counters before = shared.counters();
    auto cold =
        std::async(std::launch::async, [&] { shared.run(formatted("y = x ** {}.5", attempt), {{"x", x}}); });
    calls_within = 0;
    while (cold.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
      const bool has_begun = shared.counters().missed > before.missed;
      REQUIRE(warm_call() == 7);
      if (has_begun && shared.counters().compiled == before.compiled) ++calls_within;
    }
    cold.get();
  }
  CHECK(calls_within >= 10);
}

TEST_CASE("host memory stays bounded under ever new shapes") {
  const auto bytes_in_use = [] { return static_cast<Int>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  if (bytes_in_use() == 0) {
    skip("this test needs the C library's allocator, which a sanitizer replaces");
    return;
  }
  Settings chosen = settings();
  chosen.call_cache_limit = 16 << 20;
  Runtime server(chosen);
  const Tensor x = to_device(server, integers_of(i32, {1}));
  const Tensor total = to_device(server, integers_of(i32, {0}));
  const Int shapes = is_full() || !is_emulated(settings()) ? 1'000'000 : 60'000;
  constexpr Int kEarlyShapes = 20'000;
  const auto call = [&](Int n) {
    server.run("total += x[:1]", {{"total", total}, {"x", x.broadcast_to({n})}});
  };
  // The compiler and the driver keep what they allocate for a process's first kernel.
  call(1);
  server.synchronize();
  const Int at_first = bytes_in_use();
  std::array<Int, 2> early_and_late = {};
  for (Int n = 2; n <= shapes; ++n) {
    call(n);
    Int& most = early_and_late.at(n <= kEarlyShapes ? 0 : 1);
    if (n % 128 == 0) most = std::max(most, bytes_in_use() - at_first);
  }
  check_close(to_host(server, total), integers_of(i32, {shapes}));
  const auto [early, late] = early_and_late;
  CHECK(early > 1 << 20);
  CHECK(early < chosen.call_cache_limit);
  CHECK(late < early + (256 << 10));
}

}  // namespace
}  // namespace kiln::test
