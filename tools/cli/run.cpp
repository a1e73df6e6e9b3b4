#include <cmath>

#include "runtime/core/dtype.hpp"
#include "runtime/core/fail.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/random_arguments.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/npy.hpp"
#include "tools/support/print.hpp"
#include "tools/support/timer.hpp"

namespace kiln::cli {
namespace {

std::string element_text(const HostArray& array, Int index) {
  if (kind_of(array.dtype) <= Kind::integer) return std::to_string(array.integer(index));
  const Number value = array.at(index);
  return kind_of(array.dtype) == Kind::real ? formatted("{:.6g}", value.real())
                                            : formatted("{:.6g}{:+.6g}j", value.real(), value.imag());
}

Json summarize(const std::string& name, const HostArray& array) {
  constexpr Int kShown = 6;
  std::vector<std::string> first;
  for (Int i = 0; i < std::min(array.size(), kShown); ++i) first.push_back(element_text(array, i));
  double total = 0;
  Int finite = 0;
  for (Int i = 0; i < array.size(); ++i) {
    const double magnitude = std::abs(array.at(i));
    if (!std::isfinite(magnitude)) continue;
    total += magnitude;
    ++finite;
  }
  return {{"name", name},
          {"dtype", name_of(array.dtype)},
          {"shape", array.shape},
          {"first", first},
          {"mean_magnitude", finite > 0 ? total / static_cast<double>(finite) : 0.0},
          {"not_finite", array.size() - finite}};
}

void print_report(const Json& report) {
  for (const Json& output : report["outputs"]) {
    const auto shape = output["shape"].get<Dims>();
    const auto first = output["first"].get<std::vector<std::string>>();
    print("{}: {}{} = {}{}\n  mean magnitude {:.6g}, {} not finite\n", output["name"].get<std::string>(),
          output["dtype"].get<std::string>(), to_string(shape), joined(first, ", "),
          element_count(shape) > std::ssize(first) ? ", ..." : "", output["mean_magnitude"].get<double>(),
          output["not_finite"].get<Int>());
  }
  const Json& time = report["microseconds"];
  print("{} on {}; launches {}, compiled {}, cached {}\n",
        time.is_null() ? "not timed" : formatted("{:.2f} us", time.get<double>()),
        report["device"].get<std::string>(), report["launches"].get<int>(), report["compiled"].get<Int>(),
        report["cached"].get<Int>());
}

Runtime start_runtime(const Settings& settings) {
  if (const std::string problem = why_no_gpu(settings); !problem.empty()) {
    fail(ErrorCode::no_driver, "{}\nWithout a GPU, --emulate runs the kernels on the CPU.", problem);
  }
  return Runtime(settings);
}

void check_arch(const Request& request, const Settings& settings) {
  const std::string device = describe_device(settings);
  for (const Target& target : named_targets(request.archs)) {
    if (!device.ends_with("(" + target.name() + ")")) {
      throw UsageError(formatted("cannot run {} kernels on {}", target.name(), device));
    }
  }
}

}  // namespace

int run(const Request& request) {
  const Call call = read_call(request);
  const Signature signature = Sweep(call.op)[0];
  const Program program = lower(signature);
  const Settings settings = request.emulate ? with_emulator(request.settings) : request.settings;
  Runtime runtime = start_runtime(settings);
  check_arch(request, settings);
  if (!request.save_folder.empty()) std::filesystem::create_directories(request.save_folder);
  const Operation operation = runtime.prepare(signature);

  std::vector<Value> values;
  std::vector<std::pair<std::string, Tensor>> written;
  for (int i = 0; i < std::ssize(signature.parameters); ++i) {
    const auto& [name, type] = signature.parameters[i];
    if (const auto* scalar = std::get_if<Scalar>(&type)) {
      values.emplace_back(*scalar);
      continue;
    }
    // Allocated first, so that a tensor too large for the GPU is refused before the host tries to fill it.
    const Tensor tensor = runtime.empty(std::get<TensorSpec>(type).dtype, std::get<TensorSpec>(type).shape);
    const HostArray data = call.files.contains(name) ? call.files.at(name) : random_argument(program, i);
    runtime.upload(tensor, data.bytes.data(), data.bytes.size());
    values.emplace_back(tensor);
    if (program.assigned.contains(i)) written.emplace_back(name, tensor);
  }
  for (const auto& [name, spec] : operation.outputs()) {
    values.emplace_back(written.emplace_back(name, runtime.empty(spec.dtype, spec.shape)).second);
  }
  operation.launch(values);
  try {
    runtime.synchronize();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_fault) throw;
    fail(error.code(),
         "{}\nIf lengths or indices are computed from random data, pass that argument as a .npy file.",
         error.what());
  }

  Json outputs = Json::array();
  for (const auto& [name, tensor] : written) {
    const HostArray array = to_host(runtime, tensor);
    if (!request.save_folder.empty()) {
      write_npy(std::filesystem::path(request.save_folder) / (name + ".npy"), array);
    }
    outputs.push_back(summarize(name, array));
  }
  const Json report = {
      {"device", describe_device(settings)},
      {"outputs", outputs},
      {"launches", operation.kernel_count()},
      {"workspace_bytes", operation.workspace_bytes()},
      {"compiled", runtime.counters().compiled},
      {"cached", runtime.counters().cached},
      {"fallbacks", runtime.counters().fallbacks},
      {"microseconds",
       is_emulated(settings) ? Json() : Json(time_operation(runtime, settings, operation, values))}};
  request.json ? print_json(report) : print_report(report);
  return 0;
}

}  // namespace kiln::cli
