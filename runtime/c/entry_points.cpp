// The functions of kiln/kiln.h that work on runtimes and operations.
#include "base/formatted.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/c/arguments.hpp"
#include "runtime/c/status.hpp"
#include "runtime/core/dlpack.hpp"

using namespace kiln;
using namespace kiln::c;

struct kiln_runtime : Runtime {
  using Runtime::Runtime;
};

struct kiln_warmup : std::shared_future<void> {};

struct kiln_operation : Operation {
  explicit kiln_operation(const Operation& prepared) : Operation(prepared) {
    const Executable& executable = detail::OperationState::of(prepared).executable;
    for (const int index : executable.program().outputs) {
      const Buffer& buffer = executable.program().buffers[index];
      descriptions.push_back(dlpack::describe(nullptr, executable.context().device(), buffer.dtype,
                                              buffer.layout.shape, buffer.layout.strides));
    }
  }

  std::vector<DLTensor> descriptions;
};

namespace {

Tensor tensor_of(const DLTensor* tensor, std::string_view name) {
  required(tensor, name);
  return about(name, [&] { return dlpack::borrow(*tensor); });
}

Example example_of(const DLTensor& argument) {
  if (argument.data == nullptr && argument.device.device_type != kDLCPU) return dlpack::spec_of(argument);
  return value_of(argument);
}

kiln_status* warm_up(kiln_runtime* runtime, const kiln_resource* workload, kiln_warmup** background,
                     void (Runtime::*now)(const Resource&),
                     std::shared_future<void> (Runtime::*later)(const Resource&)) {
  return guarded([&] {
    if (background != nullptr) *background = nullptr;
    const Resource resource = resource_of(workload, "workload");
    Runtime& self = *required(runtime, "runtime");
    if (background == nullptr) return (self.*now)(resource);
    *background = new kiln_warmup{(self.*later)(resource)};
  });
}

}  // namespace

kiln_status* kiln_runtime_create(const kiln_settings* settings, kiln_runtime** runtime) {
  return guarded([&] {
    *required(runtime, "runtime") = nullptr;
    *runtime = new kiln_runtime(settings_of(settings));
  });
}

void kiln_runtime_destroy(kiln_runtime* runtime) { delete runtime; }

kiln_status* kiln_synchronize(kiln_runtime* runtime, void* stream) {
  return guarded([&] { required(runtime, "runtime")->synchronize(Stream::wrap(stream)); });
}

kiln_status* kiln_check(kiln_runtime* runtime, void* stream) {
  return guarded([&] { required(runtime, "runtime")->check(Stream::wrap(stream)); });
}

kiln_status* kiln_read_counters(const kiln_runtime* runtime, kiln_counters* counters) {
  return guarded([&] { write_counters(required(runtime, "runtime")->counters(), counters); });
}

kiln_status* kiln_prewarm(kiln_runtime* runtime, const kiln_resource* workload, kiln_warmup** background) {
  return warm_up(runtime, workload, background, &Runtime::prewarm, &Runtime::prewarm_in_background);
}

kiln_status* kiln_preload(kiln_runtime* runtime, const kiln_resource* workload, kiln_warmup** background) {
  return warm_up(runtime, workload, background, &Runtime::preload, &Runtime::preload_in_background);
}

int kiln_warmup_is_done(const kiln_warmup* warmup) {
  return warmup == nullptr || warmup->wait_for(std::chrono::seconds(0)) == std::future_status::ready ? 1 : 0;
}

kiln_status* kiln_warmup_wait(const kiln_warmup* warmup) {
  return guarded([&] { required(warmup, "warmup")->get(); });
}

void kiln_warmup_destroy(kiln_warmup* warmup) { delete warmup; }

kiln_status* kiln_prepare(kiln_runtime* runtime, const char* program, const char* const* names,
                          const DLTensor* arguments, size_t count, const kiln_options* options,
                          kiln_operation** operation) {
  return guarded([&] {
    *required(operation, "operation") = nullptr;
    std::vector<std::pair<std::string, Example>> examples;
    for (size_t i = 0; i < count; ++i) {
      const char* name = required(required(names, "names")[i], formatted("names[{}]", i));
      required(arguments, "arguments");
      examples.emplace_back(name, about(name, [&] { return example_of(arguments[i]); }));
    }
    const Signature signature = signature_of(required(program, "program"), examples, options_of(options));
    const Operation prepared = required(runtime, "runtime")->prepare(signature, stream_of(options));
    for (size_t i = 0; i < count; ++i) {
      if (arguments[i].device.device_type == kDLCPU) continue;
      check_device(detail::OperationState::of(prepared).executable.context().device(),
                   dlpack::device_of(arguments[i].device), names[i]);
    }
    *operation = new kiln_operation(prepared);
  });
}

void kiln_operation_destroy(kiln_operation* operation) { delete operation; }

size_t kiln_output_count(const kiln_operation* operation) {
  return operation != nullptr ? operation->outputs().size() : 0;
}

const char* kiln_output_name(const kiln_operation* operation, size_t index) {
  return index < kiln_output_count(operation) ? operation->outputs()[index].name.c_str() : nullptr;
}

const DLTensor* kiln_output(const kiln_operation* operation, size_t index) {
  return index < kiln_output_count(operation) ? &operation->descriptions[index] : nullptr;
}

size_t kiln_workspace_bytes(const kiln_operation* operation) {
  return operation != nullptr ? operation->workspace_bytes() : 0;
}

kiln_status* kiln_launch(const kiln_operation* operation, const DLTensor* values, size_t count,
                         const DLTensor* workspace, void* stream) {
  return guarded([&] {
    const auto& state = detail::OperationState::of(*required(operation, "operation"));
    state.check_count(count);
    std::vector<Value> converted;
    converted.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      required(values, "values");
      converted.push_back(about(state.buffer_of(i).name, [&] { return value_of(values[i]); }));
    }
    std::optional<Tensor> own;
    if (workspace != nullptr) own = tensor_of(workspace, "workspace");
    operation->launch(converted, Stream::wrap(stream), own ? &*own : nullptr);
  });
}

kiln_status* kiln_allocate(kiln_runtime* runtime, const DLTensor* like, void* stream,
                           DLManagedTensor** tensor) {
  return guarded([&] {
    *required(tensor, "tensor") = nullptr;
    required(like, "like");
    const TensorSpec spec = about("like", [&] { return dlpack::spec_of(*like); });
    const Tensor made = required(runtime, "runtime")->empty(spec.dtype, spec.shape, Stream::wrap(stream));
    check_device(detail::TensorState::of(made).memory.device, dlpack::device_of(like->device), "like");
    *tensor = dlpack::lend<DLManagedTensor>(made);
  });
}

kiln_status* kiln_upload(kiln_runtime* runtime, const DLTensor* to, const void* from, size_t bytes,
                         void* stream) {
  return guarded(
      [&] { required(runtime, "runtime")->upload(tensor_of(to, "to"), from, bytes, Stream::wrap(stream)); });
}

kiln_status* kiln_download(kiln_runtime* runtime, void* to, size_t bytes, const DLTensor* from,
                           void* stream) {
  return guarded([&] {
    required(runtime, "runtime")->download(to, bytes, tensor_of(from, "from"), Stream::wrap(stream));
  });
}
