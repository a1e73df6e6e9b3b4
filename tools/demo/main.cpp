// Runs one operation of each kind, checks it, and shows what its first call costs with and without the cache.
#include <chrono>

#include "cache/json.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/plan/plan.hpp"
#include "tools/demo/examples.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/print.hpp"
#include "tools/support/timer.hpp"

namespace kiln::demo {
namespace {

Kernel first_kernel(const Example& example) {
  return plan(example.signature(), target_for(90)).steps.front().launches.front().kernel;
}

void compile_for_hopper(const Settings& settings) {
  KernelCache cache(settings);
  print("Real cubins for sm_90, at full size:\n");
  for (const Example& example : examples(false)) {
    const Kernel kernel = first_kernel(example);
    const KernelCache::Entry entry = cache.get(kernel.name, render(kernel), 90, example.signature());
    const auto description = cache::Description::from_json(entry->description);
    print("  {:<28}{:>7} bytes, {:>3} registers, NVRTC {}\n", kernel.name, entry->object.size(),
          description.figures.at("registers"), description.compiler);
  }
  print("\n");
}

// The host's time for a call, up to the point where its kernels are queued.
Outputs timed_call(Runtime& runtime, const Example& example, const Arguments& arguments) {
  const Counters before = runtime.counters();
  const auto start = std::chrono::steady_clock::now();
  Outputs outputs = runtime.run(example.program, arguments);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const char* cached = runtime.counters().cached > before.cached ? "from the disk cache" : "from memory";
  print("  call {:>9.3f} ms  {}\n", time.count(),
        runtime.counters().compiled > before.compiled ? "cold: compiled" : cached);
  runtime.synchronize();
  return outputs;
}

bool check(const Example& example, const HostArray& result) {
  const double worst = example.largest_error(result);
  const Int checked = ceil_div(result.size(), example.check_step);
  const bool is_right = worst <= example.tolerance;
  print("  {}: {} elements against f64, largest error {:.1e}\n", is_right ? "right" : "WRONG", checked,
        worst);
  return is_right;
}

bool show(const Example& example, const Settings& settings) {
  Runtime runtime(settings);
  Arguments arguments;
  std::vector<Value> values;
  print("{}: {}   ", example.title, example.program);
  for (std::size_t i = 0; i < example.names.size(); ++i) {
    values.emplace_back(to_device(runtime, example.inputs[i]));
    arguments.push_back({example.names[i], values.back()});
    print(" {}={}", example.names[i], to_string(example.inputs[i].dtype, example.inputs[i].shape));
  }
  print("\n");
  timed_call(runtime, example, arguments);
  if (runtime.counters().compiled > 0) {
    Runtime another(settings);
    timed_call(another, example, arguments);
  }
  const Outputs outputs = timed_call(runtime, example, arguments);

  if (!outputs.empty()) values.emplace_back(outputs.at(example.result));
  const bool is_right =
      check(example, to_host(runtime, std::get<Tensor>(outputs.empty() ? values.front() : values.back())));
  if (!is_emulated(settings)) {
    print("  {:.1f} us on the GPU\n", Stopwatch(runtime).time(runtime.prepare(example.signature()), values));
  }
  print("\n");
  return is_right;
}

bool show_all() {
  Settings settings;
  if (const std::string problem = why_no_gpu(settings); !problem.empty()) {
    print("No GPU: {}\n\n", problem.substr(0, problem.find('\n')));
    compile_for_hopper(settings);
    settings = with_emulator(settings);
    print("Results come from the emulator, at a small size. A call's time includes running it on the CPU.\n");
  }
  print("Running on {}\n\n", describe_device(settings));
  bool is_right = true;
  const auto all = examples(is_emulated(settings));
  for (const Example& example : all) is_right &= show(example, settings);
  print("What Kiln generates for {}:\n\n{}\n", all[1].program, render(first_kernel(all[1])));
  print("{}\n", is_right ? "All four results are right." : "A result is WRONG.");
  return is_right;
}

}  // namespace
}  // namespace kiln::demo

int main() {
  try {
    return kiln::demo::show_all() ? 0 : 1;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "kiln-demo: %s\n", error.what()));
    return 1;
  }
}
