#include "tools/support/timer.hpp"

#include "runtime/core/integers.hpp"
#include "runtime/cuda/context.hpp"
#include "runtime/cuda/marker.hpp"
#include "tools/support/host_array.hpp"

namespace kiln {
namespace {

constexpr Int kMostLaunches = 64;
constexpr Int kRotatedBytes = Int{256} << 20;
constexpr int kRounds = 7;
constexpr unsigned kEventWithTiming = 0;

// It keeps the stream busy while launches queue up behind it, so that the host's pace does not count. It
// is PTX, which the driver compiles, so that timing needs no NVRTC.
constexpr const char* kHoldKernel = R"(
.version 6.3
.target sm_75
.address_size 64
.entry hold(.param .u64 nanoseconds) {
  .reg .u64 now, end;
  .reg .pred early;
  ld.param.u64 end, [nanoseconds];
  mov.u64 now, %globaltimer;
  add.u64 end, end, now;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 early, now, end;
  @early bra again;
  ret;
})";

// Copies of the values that together exceed L2, so that it cannot serve them.
std::vector<std::vector<Value>> rotation_of(Runtime& runtime, const std::vector<Value>& values,
                                            const Stream& stream) {
  Int bytes = 1;
  for (const Value& value : values) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) bytes += tensor->size() * size_of(tensor->dtype());
  }
  std::vector<std::vector<Value>> sets(std::min(ceil_div(kRotatedBytes, bytes), kMostLaunches), values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&values[i]);
    if (tensor == nullptr || sets.size() == 1) continue;
    const HostArray host = to_host(runtime, *tensor, stream);
    for (std::size_t set = 1; set < sets.size(); ++set) sets[set][i] = to_device(runtime, host, stream);
  }
  return sets;
}

class Stopwatch {
 public:
  Stopwatch(cuda::Context& context, const Stream& stream)
      : driver_(context.driver()),
        stream_(stream.handle()),
        hold_(context.load("hold", kHoldKernel, "hold", 0)) {}

  template <class Work>
  double microseconds(Int kernels, Work queue_work) const {
    constexpr Int kHoldPerKernel = 20'000;  // Nanoseconds, several times what the host takes for a launch.
    Int hold_time = (kernels + 8) * kHoldPerKernel;
    void* parameter = &hold_time;
    const cuda::LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, stream_, nullptr, 0};
    driver_.check(driver_.cuLaunchKernelEx(&config, hold_, &parameter, nullptr), "hold the stream");
    const cuda::Marker start(driver_, stream_, kEventWithTiming);
    queue_work();
    const cuda::Marker end(driver_, stream_, kEventWithTiming);
    driver_.check(driver_.cuStreamSynchronize(stream_), "finish the timed launches");
    return end.microseconds_since(start);
  }

 private:
  const cuda::Driver& driver_;
  cuda::StreamHandle stream_;
  cuda::Function hold_;
};

}  // namespace

double time_operation(Runtime& runtime, const Settings& settings, const Operation& operation,
                      const std::vector<Value>& values) {
  const cuda::Driver& driver = cuda::Driver::load(settings.driver);
  const Stream stream = runtime.create_stream();
  const cuda::ContextScope scope(driver, cuda::context_of(driver, stream.handle()));
  const Stopwatch stopwatch(scope.context(), stream);
  const auto sets = rotation_of(runtime, values, stream);

  std::size_t next_set = 0;
  const auto time_round = [&](Int launches) {
    const double total = stopwatch.microseconds(launches * operation.kernel_count(), [&] {
      for (Int i = 0; i < launches; ++i) operation.launch(sets[next_set++ % sets.size()], stream);
    });
    return total / static_cast<double>(launches);
  };
  // Slow operations get fewer launches, so that a round stays near 10 ms.
  const Int launches =
      std::clamp<Int>(static_cast<Int>(10'000 / std::max(time_round(1), 1.0)), 1, kMostLaunches);
  std::array<double, kRounds> rounds;
  for (double& round : rounds) round = time_round(launches);
  std::ranges::sort(rounds);
  return rounds[kRounds / 2];
}

}  // namespace kiln
