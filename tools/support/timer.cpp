#include "tools/support/timer.hpp"

#include "base/integers.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/cuda/marker.hpp"

namespace kiln {
namespace {

constexpr Int kMostLaunches = 64;
constexpr Int kRotatedBytes = Int{256} << 20;
constexpr int kRounds = 7;
constexpr double kFarBehind = 1.5;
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

double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::size_t sets_to_rotate(Int bytes) { return std::min(ceil_div(kRotatedBytes, bytes + 1), kMostLaunches); }

Stopwatch::Stopwatch(Runtime& runtime)
    : runtime_(runtime),
      stream_(runtime.create_stream()),
      scope_(detail::RuntimeState::of(runtime).enter(stream_)) {}

double Stopwatch::time_round(const Rival& rival, Int launches) {
  const cuda::Driver& driver = context().driver();
  // The emulator has no queue to hold, and reads no PTX.
  if (driver.object_format == "cubin") {
    constexpr Int kHoldPerKernel = 15'000;  // Nanoseconds, several times what the host takes for a launch.
    Int hold_time = ((launches * rival.kernels) + 8) * kHoldPerKernel;
    void* parameter = &hold_time;
    const cuda::LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, stream_.handle(), nullptr, 0};
    driver.check(
        driver.cuLaunchKernelEx(&config, context().load("hold", kHoldKernel, "hold", 0), &parameter, nullptr),
        "hold the stream");
  }
  const cuda::Marker start(driver, stream_.handle(), kEventWithTiming);
  for (Int i = 0; i < launches; ++i) rival.launch(turn_++);
  const cuda::Marker end(driver, stream_.handle(), kEventWithTiming);
  end.synchronize();
  return end.microseconds_since(start) / static_cast<double>(launches);
}

std::vector<double> Stopwatch::time(const std::vector<Rival>& rivals, double round_microseconds) {
  std::vector<double> times;
  times.reserve(rivals.size());
  for (const Rival& rival : rivals) {
    // A kernel's first launch is slower.
    times.push_back(std::min(time_round(rival, 1), time_round(rival, 1)));
  }
  const double fastest = std::ranges::min(times);
  const Int launches =
      std::clamp<Int>(static_cast<Int>(round_microseconds / std::max(fastest, 1.0)), 2, kMostLaunches);
  std::vector<std::vector<double>> rounds(rivals.size());
  for (std::size_t turn = 0; turn < kRounds * rivals.size(); ++turn) {
    const std::size_t i = turn % rivals.size();
    if (times[i] <= kFarBehind * fastest) rounds[i].push_back(time_round(rivals[i], launches));
  }
  for (std::size_t i = 0; i < rivals.size(); ++i) {
    if (!rounds[i].empty()) times[i] = median_of(rounds[i]);
  }
  return times;
}

double Stopwatch::time(const Operation& operation, const std::vector<Value>& values) {
  Int bytes = 0;
  for (const Value& value : values) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) bytes += tensor->size() * size_of(tensor->dtype());
  }
  std::vector<std::vector<Value>> sets(sets_to_rotate(bytes), values);
  for (std::vector<Value>& set : std::span(sets).subspan(1)) {
    for (Value& value : set) {
      if (const auto* tensor = std::get_if<Tensor>(&value)) value = copy_of(*tensor);
    }
  }
  const auto launch = [&](std::size_t turn) { operation.launch(sets[turn % sets.size()], stream_); };
  return time({{detail::OperationState::of(operation).executable.kernel_count(), launch}}).front();
}

double Stopwatch::copy_bandwidth() {
  const Tensor both = runtime_.empty(u8, {2, 2 * kRotatedBytes}, stream_);
  const auto launch = [&](std::size_t /*turn*/) { copy(both.select(0, 1), both.select(0, 0)); };
  return static_cast<double>(both.size()) / time({{1, launch}}, 2000).front();
}

void Stopwatch::copy(const Tensor& to, const Tensor& from) const {
  if (to.size() == 0) return;
  const cuda::Driver& driver = context().driver();
  driver.check(driver.cuMemcpyDtoDAsync_v2(std::bit_cast<cuda::Address>(to.data()),
                                           std::bit_cast<cuda::Address>(from.data()),
                                           to.size() * size_of(to.dtype()), stream_.handle()),
               "copy a tensor");
}

Tensor Stopwatch::copy_of(const Tensor& tensor) const {
  const Tensor twin = runtime_.empty(tensor.dtype(), tensor.shape(), stream_);
  copy(twin, tensor);
  return twin;
}

}  // namespace kiln
