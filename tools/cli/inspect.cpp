#include "cache/files.hpp"
#include "cache/hash.hpp"
#include "cache/json.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/dispatch/resources.hpp"
#include "runtime/dispatch/templates.hpp"
#include "runtime/workload/essence.hpp"
#include "tools/cli/command.hpp"
#include "tools/support/print.hpp"
#include "tools/support/process.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::cli {
namespace {

std::string disassemble(const std::string& cubin) {
  const TemporaryFolder folder;
  cache::replace_file(folder / "kernel.cubin", cubin);
  const std::string in_toolkit = cuda::setting_or_environment({}, "CUDA_HOME") + "/bin/nvdisasm";
  try {
    const int status = run_process({std::filesystem::exists(in_toolkit) ? in_toolkit : "nvdisasm",
                                    "--print-code", folder / "kernel.cubin"},
                                   folder / "sass");
    std::string text = read_file(folder / "sass").value_or("");
    if (status != 0) throw Error(ErrorCode::io, "nvdisasm failed", text);
    return text;
  } catch (const std::system_error&) {
    fail(ErrorCode::io,
         "--sass needs nvdisasm, which is neither in $CUDA_HOME/bin nor on the PATH. Install it with 'pip "
         "install nvidia-cuda-nvdisasm'.");
  }
}

// An entry holds only the generated part of its source. The rest is here, unless another release built it.
bool has_these_templates(const cache::Entry& entry, const cache::Description& description) {
  try {
    return kernel_key(description.format, entry.source, parse_target(description.arch).arch) == entry.id.key;
  } catch (const Error&) {
    return false;
  }
}

Json describe(const cache::Entry& entry, KernelCache& cache, const Request& request) {
  const auto description = cache::Description::from_json(entry.description);
  const auto& [name, program, dtypes, arch, format, compiler, figures, call] = description;
  Json kernel = {{"name", name}, {"key", entry.id.key}, {"arch", arch}, {"nvrtc", compiler}};
  kernel.update(Json(figures));
  constexpr const char* kStale = "Another release of Kiln built this kernel, from other templates";
  const bool is_current = has_these_templates(entry, description);
  if (request.source) {
    kernel["source"] = is_current ? standalone(entry.source) : formatted("// {}.\n{}", kStale, entry.source);
  }
  if (request.ptx && !is_current) fail(ErrorCode::compile, "{}. --sass still works.", kStale);
  if (request.ptx) kernel["ptx"] = cache.compile(name, entry.source, parse_target(arch).arch).ptx;
  if (request.sass) kernel["sass"] = disassemble(entry.object);
  return kernel;
}

Json describe(const Launch& launch, const Signature& signature, const Target& target, KernelCache& cache,
              const Request& request) {
  const std::string source = render(launch.kernel);
  // The source alone needs no compiler.
  if (request.source && !request.json) return {{"source", standalone(source)}};
  Json kernel = describe(*cache.get(launch.kernel.name, source, target.arch, signature), cache, request);
  kernel.update({{"template", launch.kernel.family},
                 {"blocks", launch.blocks},
                 {"cluster", launch.cluster},
                 {"threads", launch.kernel.threads},
                 {"dynamic_shared_bytes", launch.shared_bytes}});
  Json& constants = kernel["constants"] = Json::object();
  for (const auto& [name, value] : launch.kernel.constants) constants[name] = value;
  return kernel;
}

Json parameters_of(const UserLaunch& launch) {
  Json parameters = Json::object();
  for (const auto& [name, dtype] : launch.types) parameters[name] = name_of(dtype);
  for (const auto& [name, spelling] : launch.constants) parameters[name] = spelling;
  return parameters;
}

Json inspect_key(const Request& request) {
  KernelCache cache(request.settings);
  add_bundles(request.settings, cache.store());
  const auto entry = cache.find_on_disk(request.inputs.front()).entry;
  if (!entry) {
    fail(ErrorCode::io, "no intact kernel has the key {} in {}", request.inputs.front(),
         cache.store().paths());
  }
  return {{"kernels", Json::array({describe(*entry, cache, request)})}};
}

Json inspect_signatures(const Request& request) {
  // Everything is lowered first, so that a bad program is found before anything is compiled.
  const Inputs inputs = read_inputs(request);
  expand(inputs.workload, lower);
  const Workshop workshop(request, inputs);
  Json report = {{"ops", Json::array()}, {"kernels", Json::array()}};
  expand(inputs.workload, [&](const Signature& signature) {
    for (const Target& target : workshop.targets) {
      const Plan planned = plan(signature, target);
      for (const Candidate& step : planned.steps) {
        for (const Launch& launch : step.launches) {
          Json kernel = describe(launch, essence_of(signature, planned.program.frozen), target,
                                 *workshop.cache, request);
          if (const auto* own =
                  std::get_if<UserLaunch>(&planned.program.steps[&step - planned.steps.data()].anchor)) {
            kernel["constants"] = parameters_of(*own);
          }
          kernel.update({{"op", report["ops"].size()}, {"reason", step.reason}});
          report["kernels"].push_back(std::move(kernel));
        }
      }
      Json outputs = Json::object();
      for (const int index : planned.program.outputs) {
        const Buffer& buffer = planned.program.buffers[index];
        outputs[buffer.name] = to_string(buffer.dtype, buffer.layout.shape);
      }
      report["ops"].push_back({{"signature", Json::parse(op_of(signature))},
                               {"arch", target.name()},
                               {"outputs", outputs},
                               {"workspace_bytes", planned.workspace_bytes}});
    }
  });
  return report;
}

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string assignments(const Json& object) {
  std::vector<std::string> parts;
  for (const auto& item : object.items()) parts.push_back(item.key() + "=" + plain(item.value()));
  return parts.empty() ? "none" : joined(parts, " ");
}

void print_kernel(const Json& kernel) {
  const auto field = [&](const char* name) { return plain(kernel[name]); };
  print("  {}\n", field("name"));
  if (kernel.contains("reason")) {
    print(
        "    why        {}\n    constants  {}\n    launch     {} blocks of {} threads, {} bytes of dynamic "
        "shared memory\n",
        field("reason"), assignments(kernel["constants"]), field("blocks"), field("threads"),
        field("dynamic_shared_bytes"));
  }
  print(
      "    uses       {} registers, {} bytes spilled, {} bytes of static shared memory\n    key        {} "
      "({}, NVRTC {})\n",
      field("registers"), field("spill_bytes"), field("static_shared_bytes"), field("key"), field("arch"),
      field("nvrtc"));
}

void print_report(const Json& report) {
  if (!report.contains("ops")) return print_kernel(report["kernels"][0]);
  auto kernel = report["kernels"].begin();
  for (std::size_t i = 0; i < report["ops"].size(); ++i) {
    const Json& op = report["ops"][i];
    print("{}{}\n  arguments  {}\n  outputs    {}\n  workspace  {} bytes on {}\n", i > 0 ? "\n" : "",
          plain(op["signature"]["program"]), assignments(op["signature"]["args"]), assignments(op["outputs"]),
          plain(op["workspace_bytes"]), plain(op["arch"]));
    for (; kernel != report["kernels"].end() && (*kernel)["op"] == i; ++kernel) print_kernel(*kernel);
  }
}

void print_code(const Json& kernels) {
  std::set<std::string> printed;
  for (const Json& kernel : kernels) {
    for (const char* form : {"source", "ptx", "sass"}) {
      if (!kernel.contains(form) || !printed.insert(plain(kernel[form])).second) continue;
      print("{}{}", printed.size() > 1 ? "\n// ======== next kernel ========\n\n" : "", plain(kernel[form]));
    }
  }
}

}  // namespace

int inspect(const Request& request) {
  const bool is_key = request.inputs.size() == 1 && cache::is_digest(request.inputs.front());
  const Json report = is_key ? inspect_key(request) : inspect_signatures(request);
  if (request.json) {
    print_json(report);
  } else if (request.source || request.ptx || request.sass) {
    print_code(report["kernels"]);
  } else {
    print_report(report);
  }
  return 0;
}

}  // namespace kiln::cli
