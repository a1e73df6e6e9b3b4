// kiln-host-costs CACHE_DIR: prints, as JSON, what calls from C++ cost the host. host.py runs it twice on one
// folder, so that its first calls find the cache cold and then warm.
#include "base/formatted.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/cuda/context.hpp"
#include "tools/bench/cache_costs.hpp"
#include "tools/bench/clock.hpp"
#include "tools/support/print.hpp"

namespace kiln {
namespace {

constexpr int kElements = 1024;
constexpr int kFirstCalls = 15;
constexpr const char* kEmptyKernel = "extern \"C\" __global__ void empty(float* z) { *z = 0; }";

class Bench {
 public:
  explicit Bench(const Settings& settings)
      : driver_(cuda::Driver::load(settings.driver)),
        scope_(driver_, cuda::primary_context(driver_, settings.device)),
        runtime_(settings),
        kernels_(settings, driver_.object_format, driver_.major_version()) {
    const std::vector<float> ones(kElements, 1);
    for (const Tensor& input : {x_, y_}) {
      runtime_.upload(input, ones.data(), sizeof(float) * kElements, stream_);
    }
  }

  /// The first of them also loads NVRTC, if it compiles.
  std::vector<double> first_calls() {
    std::vector<double> times;
    for (int k = 0; k <= kFirstCalls; ++k) {
      const std::string program = formatted("z = tanh(x * {} + y) * y", k + 2);
      runtime_.synchronize(stream_);
      times.push_back(
          microseconds([&] { runtime_.run(program, {{"x", x_}, {"y", y_}, {"z", z_}}, stream_); }));
    }
    return times;
  }

  bool has_compiled() const { return runtime_.counters().compiled > 0; }

  /// One of those that the first calls found.
  cache::Entry typical_entry() {
    const cache::Folder& folder = kernels_.store().folder().value();
    return folder.read(folder.survey().entries.at(0).id).entry.value();
  }

  double bare_compile() {
    std::vector<double> times(kFirstCalls);
    for (double& time : times) time = microseconds([&] { compile_empty_kernel(); });
    return median(times);
  }

  /// As members of a JSON object.
  std::vector<std::string> launches() {
    cuda::Function empty = scope_.context().load("empty", compile_empty_kernel(), "empty", 0);
    cuda::LaunchAttribute dependent = {cuda::kDependentLaunch, {1}};
    const auto launch_raw = [&](bool is_dependent) {
      const cuda::LaunchConfig config = {{1, 1, 1},        {256, 1, 1}, 0,
                                         stream_.handle(), &dependent,  is_dependent ? 1U : 0U};
      void* address = z_.data();
      void* parameter = static_cast<void*>(&address);
      driver_.check(driver_.cuLaunchKernelEx(&config, empty, &parameter, nullptr), "launch");
    };
    const Operation add = runtime_.prepare("z = x + y", {{"x", x_}, {"y", y_}});
    const std::vector<std::pair<std::string, Work>> ways = {
        {"raw_launch_us", [&] { launch_raw(false); }},
        {"raw_dependent_launch_us", [&] { launch_raw(scope_.context().arch() >= 90); }},
        {"prepared_launch_us", [&] { add.launch({x_, y_, z_}, stream_); }},
        {"run_us", [&] { runtime_.run("z = x + y", {{"x", x_}, {"y", y_}, {"z", z_}}, stream_); }},
        {"assign_us", [&] { runtime_.assign(z_, x_ + y_, stream_); }}};

    constexpr int kRounds = 101;
    constexpr int kCallsPerRound = 200;  // Few enough that the driver's queue never fills.
    std::vector<std::vector<double>> times(ways.size());
    for (std::size_t turn = 0; turn < kRounds * ways.size(); ++turn) {
      runtime_.synchronize(stream_);
      times[turn % ways.size()].push_back(microseconds(ways[turn % ways.size()].second, kCallsPerRound));
    }
    std::vector<std::string> members(ways.size());
    for (std::size_t i = 0; i < ways.size(); ++i) {
      members[i] = formatted("\"{}\": {}", ways[i].first, median(times[i]));
    }
    return members;
  }

 private:
  std::string compile_empty_kernel() {
    return kernels_.compile("empty", kEmptyKernel, scope_.context().arch()).object;
  }

  const cuda::Driver& driver_;
  cuda::ContextScope scope_;
  Runtime runtime_;
  KernelCache kernels_;
  Stream stream_ = runtime_.create_stream();
  Tensor x_ = runtime_.empty(f32, {kElements}, stream_);
  Tensor y_ = runtime_.empty(f32, {kElements}, stream_);
  Tensor z_ = runtime_.empty(f32, {kElements}, stream_);
};

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: kiln-host-costs CACHE_DIR");
  kiln::Bench bench({.cache_dir = argv[1]});
  const std::vector<double> first = bench.first_calls();
  std::vector<std::string> members = {
      kiln::formatted(R"("process_first_call_ms": {})", first.front() / 1000),
      kiln::formatted(R"("first_call_ms": {})", kiln::median({first.begin() + 1, first.end()}) / 1000)};
  if (bench.has_compiled()) {
    members.push_back(kiln::formatted(R"("bare_nvrtc_ms": {})", bench.bare_compile() / 1000));
  } else {
    members.push_back(kiln::joined(bench.launches(), ", "));
    members.push_back(kiln::joined(kiln::cache_costs(argv[1], bench.typical_entry()), ", "));
  }
  kiln::print("{{{}}}\n", kiln::joined(members, ", "));
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
