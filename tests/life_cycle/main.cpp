// kiln-life-cycle SCENE: the applications of life_cycle_test.cpp, each of which needs a process to itself.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <iostream>

#include "kiln/kiln.hpp"

namespace {

using namespace kiln;

constexpr std::string_view kWorkload = R"json({"version": 1, "ops": [
  {"program": "y = sum(x * 3)", "args": {"x": "i32[4]"}}]})json";

void launch_and_print(Runtime& runtime, const char* who) {
  const std::int64_t compiled = runtime.counters().compiled;
  try {
    const std::array<int, 4> values = {1, 2, 3, 4};
    const Tensor x = runtime.empty(i32, {4});
    runtime.upload(x, values.data(), sizeof(values));
    std::int64_t y = 0;
    runtime.download(&y, sizeof(y), runtime.run("y = sum(x * 3)", {{"x", x}}).at("y"));
    std::cout << who << " got " << y << " and compiled " << runtime.counters().compiled - compiled << '\n';
  } catch (const Error& error) {
    std::cout << who << " failed: " << error.what() << '\n';
  }
  std::cout.flush();
}

int prewarm_then_fork() {
  Runtime runtime;
  runtime.prewarm(Resource::in_memory(kWorkload));
  for (int worker = 0; worker < 2; ++worker) {
    if (fork() == 0) {
      launch_and_print(runtime, "child");
      return 0;
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0) return 1;
  }
  launch_and_print(runtime, "parent");
  return 0;
}

// Made before the driver starts, and so destroyed after its own statics.
struct Statics {
  std::optional<Runtime> runtime;
  Stream stream;
  std::optional<Tensor> x;
  std::optional<Operation> operation;
  std::optional<Event> event;
} statics;

int exit_with_work_queued() {
  Runtime& runtime = statics.runtime.emplace();
  static Runtime later;
  statics.stream = runtime.create_stream();
  const std::int64_t size = std::getenv("KILN_DRIVER") != nullptr ? 1 << 8 : 1 << 26;
  const Tensor& x = statics.x.emplace(runtime.empty(f32, {size}, statics.stream));
  statics.operation = runtime.prepare("x = x[::-1] + 1", {{"x", x}});
  static const Tensor kCopy = later.eval(x + 1, statics.stream);
  for (int i = 0; i < 200; ++i) statics.operation->launch({x}, statics.stream);
  statics.event = runtime.record(statics.stream);
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return argc == 2 && std::string_view(argv[1]) == "fork" ? prewarm_then_fork() : exit_with_work_queued();
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
