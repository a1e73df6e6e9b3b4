#include "tests/support/application.hpp"

#include "runtime/api/runtime_state.hpp"

namespace kiln::test {
namespace {

constexpr const char* kGate = R"(
extern "C" __global__ void gate(const int* flag) {
  const long long start = clock64();
  while (*(const volatile int*)flag == 0 && clock64() - start < 50000000000) {}
})";

Event hold(const Stream& stream, const cuda::StatusWord& flag) {
  runtime().define(UserKernel{"gate", "const i32* flag", {"gate.cu", kGate}});
  runtime().run("gate(flag, grid=1, block=1)",
                {{"flag", Tensor::wrap(std::bit_cast<void*>(flag.device), i32, {1})}}, stream);
  return runtime().record(stream);
}

}  // namespace

const cuda::Driver& driver() { return cuda::Driver::load(settings().driver); }
void ok(cuda::Status status) {
  REQUIRE(driver().status_name(status) == driver().status_name(cuda::kSuccess));
}
cuda::ContextHandle current_context() { return cuda::context_of(driver(), nullptr); }
Settings emulated(int device) { return with_emulator({.cache_dir = settings().cache_dir, .device = device}); }

Recording::Recording(const cuda::Driver& used, const Stream& stream, const std::function<void()>& work)
    : driver_(used), scope_(used, cuda::context_of(used, stream.handle())), stream_(stream) {
  ok(used.cuStreamBeginCapture_v2(stream.handle(), cuda::kGlobalCapture));
  CHECK_NOTHROW(work());
  cuda::Graph graph = nullptr;
  ok(used.cuStreamEndCapture(stream.handle(), &graph));
  ok(used.cuGraphInstantiateWithFlags(&exec_, graph, 0));
  ok(used.cuGraphDestroy(graph));
}

Gate::Gate(const Stream& stream)
    : flag_(detail::RuntimeState::of(runtime()).enter(stream).context().new_status_word()),
      end_(hold(stream, flag_)) {}

void Gate::open() const { std::atomic_ref(*flag_.host) = 1; }

}  // namespace kiln::test
