// Streams of another context than the current one, and of green contexts above all.
#include <future>

#include "runtime/cuda/library.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "tests/support/partition.hpp"

namespace kiln::test {
namespace {

const cuda::Driver& emulator() { return cuda::Driver::load(emulated().driver); }

std::size_t waits(void* waiting, void* awaited) {
  std::size_t (*count)(void*, void*) = nullptr;
  cuda::Library(emulated().driver).resolve(count, "kilnEmulatorWaits");
  return count(waiting, awaited);
}

TEST_CASE("each green context has its own SMs, and shares the rest with its primary context") {
  if (!can_partition_or_skip(32)) return;
  cuda::Context& primary = cuda::ContextScope(driver(), cuda::primary_context(driver(), 0)).context();
  // A later one may well get an earlier one's handle.
  for (const int sms : {16, 32, 8}) {
    const Partition partition(sms);
    CHECK(partition.context().sm_count() == sms);
    CHECK(partition.context().model() == primary.model());
    CHECK(&partition.context().whole() == &primary);
    const Stream stream = partition.stream();
    check_close(to_host(runtime(), runtime().eval(Expr(sms) + 1, stream), stream), filled(i64, {}, sms + 1));
    CHECK(current_context() == nullptr);
  }
}

TEST_CASE("an operation runs in any partition of its context, and its faults are seen there") {
  if (!can_partition_or_skip(16)) return;
  const Signature signature = signature_from("x = x[i] * 2", {"x=i32[3]", "i=i32[3]"});
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2, 3}));
  const Tensor i = to_device(runtime(), integers_of(i32, {2, 1, 0}));
  const Tensor beyond = to_device(runtime(), integers_of(i32, {2, 1, 3}));
  const Operation from_ended = runtime().prepare(signature, Partition(8).stream());
  const Partition partition(16);
  runtime().synchronize();
  for (const Operation& operation :
       {runtime().prepare(signature), runtime().prepare(signature, partition.stream()), from_ended}) {
    for (const Stream& stream : {partition.stream(), Stream()}) {
      operation.launch({x, i}, stream);
      runtime().synchronize(stream);
    }
  }
  check_close(to_host(runtime(), x), integers_of(i32, {64, 128, 192}));
  runtime().prepare(signature).launch({x, beyond}, partition.stream());
  check_error([&] { runtime().synchronize(partition.stream()); }, ErrorCode::device_fault, {"out of range"});
}

TEST_CASE("a green context that is current to one thread serves another thread too") {
  if (!can_partition_or_skip(16)) return;
  const Partition partition(16);
  const Stream stream = partition.stream();
  const cuda::ContextScope held(driver(), partition.context().handle());
  std::optional<Tensor> on_its_default = runtime().eval(Expr(6) * 7);
  const Event made = runtime().record();
  const auto work = [&] {
    made.hold_back(stream);
    const Tensor x = runtime().eval(*on_its_default + 1, stream);
    on_its_default->record_stream(stream);
    on_its_default.reset();
    runtime().prepare({"x += 1", {{"x", TensorSpec{i64, {}}}}}, stream).launch({x}, stream);
    runtime().record(stream).synchronize();
    made.synchronize();
    return to_host(runtime(), x, stream);
  };
  const Int before = runtime().memory_usage().bytes;
  check_close(std::async(std::launch::async, work).get(), filled(i64, {}, 44));
  CHECK(runtime().memory_usage().bytes == before - 8);
}

TEST_CASE("a tensor is freed after the default stream that was recorded, of whichever context") {
  Runtime counted(emulated());
  cuda::ContextHandle primary = cuda::primary_context(emulator(), 0);
  const Partition partition(16, Partition::Part::group, emulator());
  cuda::ContextHandle green = partition.context().handle();
  cuda::ContextHandle other = nullptr;
  ok(emulator().cuCtxCreate_v2(&other, 0, 0));
  std::optional<Stream> in_other = counted.create_stream();
  ok(emulator().cuCtxPopCurrent_v2(nullptr));

  for (const Stream& owner : {partition.stream(), *in_other}) {
    for (cuda::ContextHandle user : {primary, green, other}) {
      std::optional<Tensor> x = counted.empty(i32, {1}, owner);
      {
        const cuda::ContextScope scope(emulator(), user);
        x->record_stream({});
      }
      const std::size_t before = waits(owner.handle(), user);
      x.reset();
      CHECK(waits(owner.handle(), user) == before + 1);
    }
  }

  std::optional<Tensor> x;
  {
    const cuda::ContextScope scope(emulator(), green);
    x = counted.empty(i32, {1});
  }
  const std::size_t before = waits(primary, green);
  x.reset();
  CHECK(waits(primary, green) == before + 1);
  CHECK(counted.memory_usage().bytes == 0);
  in_other.reset();
  ok(emulator().cuCtxDestroy_v2(other));
}

TEST_CASE("a green stream and the default stream wait for each other's events and frees") {
  if (!has_gpu_or_skip() || !can_partition_or_skip(16)) return;
  const Partition partition(16);
  const cuda::ContextScope scope(driver(), cuda::primary_context(driver(), 0));
  const Tensor y = to_device(runtime(), integers_of(i32, {0}));
  const Operation copy = runtime().prepare(signature_from("y = x", {"y=i32[1]", "x=i32[1]"}));
  std::optional<Tensor> x = to_device(runtime(), integers_of(i32, {5}), partition.stream());
  runtime().record(partition.stream()).hold_back({});
  const Gate gate({});
  copy.launch({y, *x});
  x->record_stream({});
  x.reset();
  const Event freed = runtime().record(partition.stream());
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(!freed.is_reached());
  gate.open();
  check_close(to_host(runtime(), y), integers_of(i32, {5}));
}

TEST_CASE("a context says that a cluster fits exactly where its launch works") {
  if (!has_gpu_or_skip() || !can_partition_or_skip(120)) return;
  const Partition small(120, Partition::Part::remainder);
  const Partition large(120);
  const int arch = small.context().arch();
  if (arch < 90 && !skip("this test needs clusters")) return;
  const std::string object =
      cuda::Nvrtc::load({}, driver().major_version())
          .compile("idle", R"(extern "C" __global__ void idle() {})", {}, arch, false, {})
          .object;
  for (const Partition* partition : {&small, &large}) {
    cuda::Context& context = partition->context();
    const cuda::ContextScope scope(context);
    for (const unsigned shared_bytes : {0, 90'000}) {
      cuda::Function idle = context.load("idle", object, "idle", shared_bytes);
      for (unsigned cluster = 1; cluster <= 8; ++cluster) {
        INFO(context.sm_count() << " SMs, " << shared_bytes << " bytes, a cluster of " << cluster);
        cuda::LaunchAttribute shape = {cuda::kClusterShape, {static_cast<int>(cluster), 1, 1}};
        const cuda::LaunchConfig config = {
            {cluster, 1, 1}, {1024, 1, 1}, shared_bytes, partition->stream().handle(), &shape, 1};
        const cuda::Status status = driver().cuLaunchKernelEx(&config, idle, nullptr, nullptr);
        CHECK(status == (context.can_launch(idle, 1024, shared_bytes, cluster) ? cuda::kSuccess
                                                                               : cuda::kInvalidClusterSize));
      }
    }
  }
}

TEST_CASE("a GPU's pool is open to its peers") {
  bool (*is_open)(int, int) = nullptr;
  cuda::Library(emulated().driver).resolve(is_open, "kilnEmulatorPoolIsOpen");
  for (const int device : {0, 1}) {
    Runtime(emulated(device)).empty(i32, {1});
    CHECK(is_open(device, 1 - device));
  }
}

}  // namespace
}  // namespace kiln::test
