#include "runtime/core/formatted.hpp"
#include "runtime/cuda/driver.hpp"
#include "tools/cli/command.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

std::string check_driver(const Settings& settings) {
  const cuda::Driver& driver = cuda::Driver::load(settings.driver);
  std::string text =
      formatted("{} (CUDA {}.{})", driver.path, driver.major_version(), driver.version % 1000 / 10);
  for (int ordinal = 0; ordinal < driver.device_count; ++ordinal) {
    const int device = driver.device(ordinal);
    text += formatted("\nGPU {}: {}, sm_{}, {} SMs", ordinal, driver.device_name(device), driver.arch(device),
                      driver.attribute(device, cuda::kSmCount));
  }
  return text;
}

// Compiling shows a missing libnvrtc-builtins, which loading does not.
std::string check_compiler(KernelCache& cache) {
  const cuda::Nvrtc& nvrtc = cache.compiler();
  const Plan planned = plan({"y = x + 1", {{"x", TensorSpec{f32, {4}}}}}, target_for(nvrtc.archs.back()));
  const Kernel& kernel = planned.steps.front().launches.front().kernel;
  cache.compile(kernel.name, render(kernel), nvrtc.archs.back());
  return formatted("{} (version {})\ncompiles for sm_{}", nvrtc.path, nvrtc.version(),
                   joined(nvrtc.archs, ", sm_"));
}

std::string check_cache(const cache::Store& store) {
  const cache::Folder& folder = store.needed_folder();
  folder.now();  // It takes a write.
  return formatted("{} (writable; kernels: {})", folder.root().native(), folder.survey().entries.size());
}

std::string check_launch(const Settings& settings) {
  // The trial kernel is no part of a server's workload.
  for (const char* variable : {"KILN_STRICT", "KILN_RECORD"}) unsetenv(variable);
  Runtime runtime(settings);
  const HostArray x = random_array(i32, {1000}, 1);
  Int expected = 0;
  for (Int i = 0; i < x.size(); ++i) expected += x.integer(i);
  const Int total = to_host(runtime, runtime.eval(sum(to_device(runtime, x)))).integer(0);
  if (total != expected) {
    throw Error(ErrorCode::driver, formatted("a sum gave {} in place of {}", total, expected));
  }
  return "a kernel ran and gave the right answer";
}

}  // namespace

int doctor(const Request& request) {
  const Settings& settings = request.settings;
  const cuda::Driver* driver = why_no_gpu(settings).empty() ? &cuda::Driver::load(settings.driver) : nullptr;
  KernelCache cache(settings, driver != nullptr ? driver->object_format : "cubin",
                    driver != nullptr ? driver->major_version() : cuda::kAnyMajor);

  Json report;
  bool is_well = true;
  const auto examine = [&](const char* part, const std::function<std::string()>& check) {
    try {
      const std::string finding = check();
      report[part] = {{"ok", true}, {"detail", finding}};
    } catch (const std::exception& error) {
      const auto* ours = dynamic_cast<const Error*>(&error);
      report[part] = {
          {"ok", false},
          {"detail", error.what() + (ours != nullptr && !ours->log().empty() ? "\n" + ours->log() : "")}};
      is_well = false;
    }
  };
  examine("driver", [&] { return check_driver(settings); });
  examine("nvrtc", [&] { return check_compiler(cache); });
  examine("cache", [&] { return check_cache(cache.store()); });
  if (is_well) examine("launch", [&] { return check_launch(settings); });

  if (request.json) {
    print_json(report);
  } else {
    for (const auto& part : report.items()) {
      std::string detail;
      for (const char c : part.value()["detail"].get<std::string>()) {
        detail += c == '\n' ? "\n" + std::string(17, ' ') : std::string(1, c);
      }
      print("{:<8}{:<9}{}\n", part.key(), part.value()["ok"] == true ? "ok" : "PROBLEM", detail);
    }
  }
  return is_well ? 0 : 1;
}

}  // namespace kiln::cli
