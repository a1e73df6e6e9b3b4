// The functions of kiln/kiln.h that work on runtimes, operations and memory.
#include "base/formatted.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/c/arguments.hpp"
#include "runtime/c/handles.hpp"
#include "runtime/c/status.hpp"
#include "runtime/core/dlpack.hpp"

using namespace kiln;
using namespace kiln::c;

kiln_operation::kiln_operation(const Operation& prepared) : Operation(prepared) {
  const Executable& executable = detail::OperationState::of(prepared).executable;
  for (const Executable::Expected& output : executable.outputs()) {
    descriptions.push_back(dlpack::describe(nullptr, executable.context().device(), output.dtype,
                                            output.layout.shape, output.layout.strides));
  }
}

namespace {

Tensor tensor_of(const DLTensor* tensor, std::string_view name) {
  required(tensor, name);
  return about(name, [&] { return dlpack::borrow(*tensor); });
}

Example example_of(const DLTensor& argument) {
  if (argument.data == nullptr && argument.device.device_type != kDLCPU) return dlpack::spec_of(argument);
  return value_of(argument);
}

// There are no more of them than the operation has.
std::vector<Value> values_for(const kiln_operation& operation, const DLTensor* values, size_t count) {
  const auto& expected = detail::OperationState::of(operation).executable.values();
  std::vector<Value> converted;
  converted.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    required(values, "values");
    converted.push_back(about(expected[i].name, [&] { return value_of(values[i]); }));
  }
  return converted;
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
    Signature signature = signature_of(required(program, "program"), examples, options_of(options));
    declare_constants(signature, options);
    const Operation prepared =
        required(runtime, "runtime")->prepare_ranges(signature, ranges_of(options), stream_of(options));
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

kiln_status* kiln_output_shape(const kiln_operation* operation, const DLTensor* arguments, size_t count,
                               size_t index, int64_t* shape) {
  return guarded([&] {
    const size_t outputs = required(operation, "operation")->outputs().size();
    if (index >= outputs) {
      fail(ErrorCode::argument, "the operation has {} outputs, and no output {}", outputs, index);
    }
    detail::OperationState::of(*operation).check_argument_count(count);
    const Dims extents = operation->outputs_for(values_for(*operation, arguments, count))[index].spec.shape;
    if (!extents.empty()) std::ranges::copy(extents, required(shape, "shape"));
  });
}

size_t kiln_workspace_bytes(const kiln_operation* operation) {
  return operation != nullptr ? operation->workspace_bytes() : 0;
}

kiln_status* kiln_launch(const kiln_operation* operation, const DLTensor* values, size_t count,
                         const DLTensor* workspace, void* stream) {
  return guarded([&] {
    detail::OperationState::of(*required(operation, "operation")).check_count(count);
    const std::vector<Value> converted = values_for(*operation, values, count);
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

kiln_status* kiln_pinned_create(kiln_runtime* runtime, size_t bytes, kiln_pinned** memory) {
  return guarded([&] {
    *required(memory, "memory") = nullptr;
    *memory = new kiln_pinned{required(runtime, "runtime")->allocate_pinned(bytes)};
  });
}

void* kiln_pinned_data(const kiln_pinned* memory) { return memory != nullptr ? memory->get() : nullptr; }
void kiln_pinned_destroy(kiln_pinned* memory) { delete memory; }

kiln_status* kiln_read_memory_usage(kiln_runtime* runtime, void* stream, kiln_memory_usage* usage) {
  return guarded(
      [&] { write_usage(required(runtime, "runtime")->memory_usage(Stream::wrap(stream)), usage); });
}
