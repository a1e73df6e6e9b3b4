#include <cmath>

#include "base/fail.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/lower.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/hardware.hpp"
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
  if (const Json& floor = report["floor_microseconds"]; !floor.is_null()) {
    print("the floor is {:.2f} us, bound by {}: an efficiency of {:.2f}\n", floor.get<double>(),
          report["bound"].get<std::string>(), floor.get<double>() / time.get<double>());
  }
}

// The bytes of the arguments and outputs move as fast as this card copies, and a product runs at the rate of
// its architecture's typical card.
void add_floor(Json& report, const Program& program, Stopwatch& stopwatch) {
  try {
    const Floor floor = floor_of(program, target_for(stopwatch.context().arch()), stopwatch.copy_bandwidth());
    report.update({{"floor_microseconds", floor.microseconds}, {"bound", floor.bound}});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    complain("the GPU has no room to time a large copy, so the floor is not known");
  }
}

}  // namespace

int run(const Request& request) {
  const Call call = read_call(request);
  const Signature signature = Sweep(call.op)[0];
  const Program program = lower(signature);
  const Settings settings = settings_to_run_with(request);
  Runtime runtime(settings);
  if (!request.save_folder.empty()) std::filesystem::create_directories(request.save_folder);
  const Operation operation = runtime.prepare(signature);
  const Executable& executable = detail::OperationState::of(operation).executable;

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
    auto data = call.files.contains(name) ? call.files.at(name) : constrained_argument(program, i);
    if (!data) data = random_array(tensor.dtype(), tensor.shape(), i + 1);
    runtime.upload(tensor, data->bytes.data(), data->bytes.size());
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
  Json report = {{"device", describe_device(settings)},
                 {"outputs", outputs},
                 {"launches", executable.kernel_count()},
                 {"workspace_bytes", operation.workspace_bytes()},
                 {"compiled", runtime.counters().compiled},
                 {"cached", runtime.counters().cached},
                 {"fallbacks", runtime.counters().fallbacks},
                 {"microseconds", nullptr},
                 {"floor_microseconds", nullptr}};
  if (!is_emulated(settings)) {
    Stopwatch stopwatch(runtime);
    report["microseconds"] = stopwatch.time(operation, values);
    add_floor(report, program_for(signature, target_for(executable.context().arch())), stopwatch);
  }
  request.json ? report_json(report) : print_report(report);
  return 0;
}

}  // namespace kiln::cli
