#include "base/environment.hpp"
#include "base/formatted.hpp"
#include "runtime/compile/staleness.hpp"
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
  for (int ordinal = 0; ordinal < driver.device_count(); ++ordinal) {
    const int device = driver.device(ordinal);
    text += formatted("\nGPU {}: {}, sm_{}, {} SMs", ordinal, driver.device_name(device), driver.arch(device),
                      driver.attribute(device, cuda::kSmCount));
  }
  return text;
}

// Compiling shows a missing libnvrtc-builtins, which loading does not.
std::string check_compiler(KernelCache& cache, const cuda::Driver* driver) {
  const int arch = driver != nullptr ? driver->arch(driver->device(0)) : cache.compiler().archs.back();
  const cuda::Nvrtc& nvrtc = cache.compiler(driver != nullptr ? arch : 0);
  const Plan planned = plan({"y = x + 1", {{"x", TensorSpec{f32, {4}}}}}, target_for(arch));
  const Kernel& kernel = planned.steps.front().launches.front().kernel;
  cache.compile(kernel.name, render(kernel), arch);
  std::string text =
      formatted("{} (version {})\nchosen as the first that suits {}: it is {}", nvrtc.path, nvrtc.version(),
                driver != nullptr ? "the driver and the GPU" : "Kiln", nvrtc.origin);
  for (const std::string& problem : nvrtc.passed_over) text += "\npassed over: " + problem;
  if (nvrtc.nearest_arch(arch) != arch) {
    text +=
        formatted("\nit does not know sm_{}, which gets the code of sm_{}", arch, nvrtc.nearest_arch(arch));
  }
  return text + formatted("\ncompiles for sm_{}", joined(nvrtc.archs, ", sm_"));
}

// Of the variants of a key, calls load the newest that suits the driver.
std::string describe_outdated(KernelCache& cache, int driver_major) {
  std::map<std::string, cache::Description> loaded;
  for (const auto& [id, description] : cache.store().list()) {
    if (id.variant <= driver_major) loaded[id.key] = description;
  }
  std::erase_if(loaded, [&](const auto& item) { return !cache.is_outdated(item.second); });
  if (loaded.empty()) return {};
  std::set<std::string> versions;
  for (const auto& [key, description] : loaded) versions.insert(description.compiler);
  return formatted(
      "\n{} kernels are from an older NVRTC ({}), and newer ones mend miscompiles. Run 'kiln prewarm' on "
      "their "
      "workload to compile them again.",
      loaded.size(), joined(versions, ", "));
}

std::string check_cache(KernelCache& cache, int driver_major) {
  const cache::Folder& folder = cache.store().needed_folder();
  folder.now();  // It takes a write.
  const auto untuned = why_untuned(Tunings(cache));
  return formatted("{} (writable; entries: {}){}{}", folder.root().native(), folder.survey().entries.size(),
                   describe_outdated(cache, driver_major), untuned ? "\n" + *untuned : "");
}

std::string check_launch(const Settings& settings) {
  environment::stop_serving();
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
  const int driver_major = driver != nullptr ? driver->major_version() : cuda::kAnyMajor;
  KernelCache cache(settings, driver != nullptr ? driver->object_format : "cubin", driver_major);

  Json report;
  bool is_well = true;
  const auto examine = [&](const char* part, const std::function<std::string()>& check,
                           std::string_view fix = {}) {
    try {
      const std::string finding = check();
      report[part] = {{"ok", true}, {"detail", finding}};
    } catch (const std::exception& error) {
      const auto* ours = dynamic_cast<const Error*>(&error);
      std::vector<std::string_view> lines = {error.what(), ours != nullptr ? trimmed(ours->log()) : "", fix};
      std::erase(lines, "");
      report[part] = {{"ok", false}, {"detail", joined(lines, "\n")}};
      is_well = false;
    }
  };
  examine("driver", [&] { return check_driver(settings); });
  examine("nvrtc", [&] { return check_compiler(cache, driver); });
  examine(
      "cache", [&] { return check_cache(cache, driver_major); },
      "Name a folder that you can write to, with KILN_CACHE_DIR or --cache-dir.");
  if (is_well) {
    examine(
        "launch", [&] { return check_launch(settings); },
        "See in nvidia-smi whether the GPU is full or in exclusive use, and run 'kiln cache verify "
        "--repair'.");
  }

  if (request.json) {
    report_json(report);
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
