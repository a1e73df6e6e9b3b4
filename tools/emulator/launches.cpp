// The driver's entry points for modules and launches.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <list>

#include "tools/emulator/grid.hpp"
#include "tools/emulator/object.hpp"
#include "tools/emulator/state.hpp"

namespace kiln::cuda {

using namespace emulator;

struct OpaqueFunction {
  Entry entry;
  const int* parameter_sizes;
  unsigned long long context_id;
  unsigned most_shared_bytes = 48 * 1024;
};

struct OpaqueModule {
  void* library;
  unsigned long long context_id;
  std::list<OpaqueFunction> functions = {};
};

Status cuModuleLoadData(Module* module, const void* image) {
  static auto& modules = *new std::list<OpaqueModule>;
  const auto lock = lock_driver();
  if (current_context() == nullptr) return kInvalidContext;
  try {
    void* library = load_object(image);
    void* machine_pointer = library != nullptr ? dlsym(library, "kiln_machine") : nullptr;
    if (machine_pointer == nullptr) return kInvalidImage;
    *static_cast<const Machine**>(machine_pointer) = &machine();
    return give(module, &modules.emplace_back(OpaqueModule{library, current_context()->whole().id}));
  } catch (const std::exception&) {
    return kInvalidImage;
  }
}

Status cuModuleGetFunction(Function* function, Module module, const char* name) {
  const auto lock = lock_driver();
  const auto entry = reinterpret_cast<Entry>(dlsym(module->library, "kiln_entry"));
  const auto sizes = reinterpret_cast<const int* (*)()>(dlsym(module->library, "kiln_parameter_sizes"));
  if (dlsym(module->library, name) == nullptr || entry == nullptr || sizes == nullptr) return kNotFound;
  return give(function, &module->functions.emplace_back(OpaqueFunction{entry, sizes(), module->context_id}));
}

Status cuFuncSetAttribute(Function function, int attribute, int value) {
  if (attribute != kMaxDynamicSharedBytes || static_cast<unsigned>(value) > kMostSharedBytes) {
    return kInvalidValue;
  }
  return give(&function->most_shared_bytes, value);
}

// The emulated sm_80 has no clusters.
Status cuOccupancyMaxActiveClusters(int* clusters, Function /*function*/, const LaunchConfig* /*config*/) {
  return give(clusters, 0);
}

// Nor has it TMA.
Status cuTensorMapEncodeTiled(TensorMap* /*map*/, int /*type*/, std::uint32_t /*rank*/, void* /*address*/,
                              const std::uint64_t* /*extents*/, const std::uint64_t* /*strides*/,
                              const std::uint32_t* /*box*/, const std::uint32_t* /*steps*/,
                              int /*interleave*/, int /*swizzle*/, int /*fetch*/, int /*fill*/) {
  return kNotSupported;
}

Status cuLaunchKernelEx(const LaunchConfig* config, Function function, void** parameters, void** extra) {
  ContextHandle context = nullptr;
  cuStreamGetCtx(config->stream, &context);
  if (context == nullptr) return kInvalidContext;
  if (context->whole().id != function->context_id) return kInvalidHandle;
  const auto grid = std::bit_cast<Extents>(config->grid);
  const auto shape = std::bit_cast<Extents>(config->block);
  const unsigned threads = shape.x * shape.y * shape.z;
  const auto shared_bytes = static_cast<int>(config->shared_bytes);
  if (std::ranges::count(config->grid, 0) > 0 || threads == 0 || threads > kMostThreads ||
      config->shared_bytes > function->most_shared_bytes) {
    return kInvalidValue;
  }
  if (config->attribute_count > 0 || extra != nullptr) return kNotSupported;

  std::vector<std::vector<char>> values;
  for (const int* size = function->parameter_sizes; *size > 0; ++size) {
    const auto* first = static_cast<const char*>(parameters[values.size()]);
    values.emplace_back(first, first + *size);
  }
  return submit(config->stream, [=, entry = function->entry]() mutable {
    std::vector<void*> pointers(values.size());
    std::ranges::transform(values, pointers.begin(), [](std::vector<char>& value) { return value.data(); });
    return run_grid(entry, pointers.data(), grid, shape, shared_bytes);
  });
}

}  // namespace kiln::cuda
