// The driver's entry points for modules and launches.
#include <algorithm>
#include <bit>
#include <cstring>
#include <list>

#include "tools/emulator/card.hpp"
#include "tools/emulator/grid.hpp"
#include "tools/emulator/state.hpp"

namespace kiln::cuda {

using namespace emulator;

struct OpaqueFunction {
  Kernel* kernel;
  unsigned long long context_id;
  unsigned most_shared_bytes = 48 * 1024;
};

struct OpaqueModule {
  Kernel kernel;
  unsigned long long context_id;
  std::list<OpaqueFunction> functions = {};
};

namespace {

// Fills in what the configuration and its attributes say.
Status read_config(const LaunchConfig& config, Function function, Grid& grid) {
  grid = {.kernel = function->kernel,
          .parameters = nullptr,
          .blocks = std::bit_cast<Extents>(config.grid),
          .threads = std::bit_cast<Extents>(config.block),
          .cluster_size = 1,
          .shared_bytes = static_cast<int>(config.shared_bytes),
          .is_dependent = false};
  const unsigned threads = grid.threads.x * grid.threads.y * grid.threads.z;
  if (std::ranges::count(config.grid, 0) > 0 || threads == 0 || threads > kMostThreads ||
      config.shared_bytes > function->most_shared_bytes) {
    return kInvalidValue;
  }
  for (const auto& [id, value] : std::span(config.attributes, config.attribute_count)) {
    if (card().is_hopper() && id == kDependentLaunch) {
      grid.is_dependent = value[0] != 0;
    } else if (card().is_hopper() && id == kClusterShape && value[1] == 1 && value[2] == 1) {
      grid.cluster_size = value[0];
    } else {
      return kNotSupported;
    }
  }
  const bool fits = grid.cluster_size > 0 && grid.cluster_size <= card().largest_cluster &&
                    grid.blocks.x % grid.cluster_size == 0;
  return fits ? kSuccess : kInvalidClusterSize;
}

}  // namespace

Status cuModuleLoadData(Module* module, const void* image) {
  static auto& modules = *new std::list<OpaqueModule>;
  const auto lock = lock_driver();
  if (current_context() == nullptr) return kInvalidContext;
  try {
    return give(module,
                &modules.emplace_back(OpaqueModule{{image, machine()}, current_context()->whole().id}));
  } catch (const std::exception&) {
    return kInvalidImage;
  }
}

Status cuModuleGetFunction(Function* function, Module module, const char* name) {
  const auto lock = lock_driver();
  if (module->kernel.name() != name) return kNotFound;
  return give(function, &module->functions.emplace_back(OpaqueFunction{&module->kernel, module->context_id}));
}

Status cuFuncSetAttribute(Function function, int attribute, int value) {
  if (attribute == kPreferredCarveout) return value >= -1 && value <= 100 ? kSuccess : kInvalidValue;
  if (attribute != kMaxDynamicSharedBytes || static_cast<unsigned>(value) > card().shared_bytes) {
    return kInvalidValue;
  }
  return give(&function->most_shared_bytes, value);
}

// One runs at a time.
Status cuOccupancyMaxActiveClusters(int* clusters, Function function, const LaunchConfig* config) {
  Grid grid = {};
  const Status status = read_config(*config, function, grid);
  return status == kSuccess ? give(clusters, 1) : status;
}

Status cuLaunchKernelEx(const LaunchConfig* config, Function function, void** parameters, void** extra) {
  ContextHandle context = nullptr;
  cuStreamGetCtx(config->stream, &context);
  if (context == nullptr) return kInvalidContext;
  if (context->whole().id != function->context_id) return kInvalidHandle;
  Grid grid = {};
  if (const Status status = read_config(*config, function, grid); status != kSuccess) return status;
  if (extra != nullptr) return kNotSupported;

  // A tensor map has the strictest alignment of any parameter.
  std::vector<std::vector<TensorMap>> values;
  for (const int size : function->kernel->parameter_sizes()) {
    const void* given = parameters[values.size()];
    std::memcpy(values.emplace_back((size / sizeof(TensorMap)) + 1).data(), given, size);
  }
  return submit(config->stream, [grid, values]() mutable {
    std::vector<void*> pointers(values.size());
    std::ranges::transform(values, pointers.begin(),
                           [](std::vector<TensorMap>& value) { return value.data(); });
    grid.parameters = pointers.data();
    return run_grid(grid);
  });
}

}  // namespace kiln::cuda
