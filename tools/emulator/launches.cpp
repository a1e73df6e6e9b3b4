// The driver's entry points for modules and launches.
#include <dlfcn.h>

#include <list>

#include "tools/emulator/grid.hpp"
#include "tools/emulator/object.hpp"
#include "tools/emulator/state.hpp"

namespace kiln::cuda {

using namespace emulator;

struct OpaqueFunction {
  Entry entry;
  int parameter_bytes;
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
    return give(module, &modules.emplace_back(OpaqueModule{library, current_context()->id}));
  } catch (const std::exception&) {
    return kInvalidImage;
  }
}

Status cuModuleGetFunction(Function* function, Module module, const char* name) {
  const auto lock = lock_driver();
  const auto entry = reinterpret_cast<Entry>(dlsym(module->library, name));
  const auto* parameter_bytes = static_cast<const int*>(dlsym(module->library, "kiln_parameter_bytes"));
  if (entry == nullptr || parameter_bytes == nullptr) return kNotFound;
  return give(function,
              &module->functions.emplace_back(OpaqueFunction{entry, *parameter_bytes, module->context_id}));
}

Status cuFuncSetAttribute(Function function, int attribute, int value) {
  if (attribute != kMaxDynamicSharedBytes || static_cast<unsigned>(value) > kMostSharedBytes) {
    return kInvalidValue;
  }
  return give(&function->most_shared_bytes, value);
}

// The emulated sm_80 has no TMA.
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
  if (context->id != function->context_id) return kInvalidHandle;
  const auto blocks = static_cast<int>(config->grid[0]);
  const auto threads = static_cast<int>(config->block[0]);
  const auto shared_bytes = static_cast<int>(config->shared_bytes);
  if (blocks <= 0 || threads <= 0 || config->block[0] > kMostThreads ||
      config->shared_bytes > function->most_shared_bytes) {
    return kInvalidValue;
  }
  const bool is_one_dimensional =
      config->grid[1] * config->grid[2] * config->block[1] * config->block[2] == 1;
  if (!is_one_dimensional || config->attribute_count > 0 || extra != nullptr) return kNotSupported;

  const auto* first = static_cast<const char*>(parameters[0]);
  return submit(config->stream, [=, entry = function->entry,
                                 parameter = std::vector(first, first + function->parameter_bytes)] {
    return run_grid(entry, parameter.data(), blocks, threads, shared_bytes);
  });
}

}  // namespace kiln::cuda
