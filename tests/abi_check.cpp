// Compares runtime/cuda/api.hpp with NVIDIA's headers. It passes by compiling.

// This turns off cuda.h's renaming macros, so that each name declares the very symbol that Kiln loads.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <nvrtc.h>

#include <type_traits>

#include "runtime/cuda/api.hpp"
#include "tools/emulator/status.hpp"

namespace kiln::cuda {

using namespace emulator;

// Whether two types are passed alike. For pointers to numbers, what they point to must match as well.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  using Target = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs> && std::is_scalar_v<Target>) {
    return is_alike<Target, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class... Ours, class Result, class... Theirs>
constexpr bool is_called_alike(Status (*)(Ours...), Result (*)(Theirs...)) {
  return is_alike<Status, Result>() && (is_alike<Ours, Theirs>() && ...);
}

#define CHECK_FUNCTION(symbol, parameters) \
  static_assert(is_called_alike(static_cast<Status(*) parameters>(nullptr), ::symbol), #symbol);
KILN_DRIVER_FUNCTIONS(CHECK_FUNCTION)
KILN_NVRTC_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_CONSTANT(name, theirs, value) static_assert(name == theirs, #theirs);
KILN_CUDA_CONSTANTS(CHECK_CONSTANT)
KILN_EMULATOR_STATUSES(CHECK_CONSTANT)

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));

static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, handle_types) == offsetof(CUmemPoolProps, handleTypes));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));

static_assert(sizeof(PoolAccess) == sizeof(CUmemAccessDesc));
static_assert(offsetof(PoolAccess, device) == offsetof(CUmemAccessDesc, location.id));
static_assert(offsetof(PoolAccess, flags) == offsetof(CUmemAccessDesc, flags));

#if CUDA_VERSION >= 12050
KILN_GREEN_FUNCTIONS(CHECK_FUNCTION)
KILN_GREEN_CONSTANTS(CHECK_CONSTANT)
static_assert(sizeof(DeviceResource) == sizeof(CUdevResource));
static_assert(offsetof(DeviceResource, sm_count) == offsetof(CUdevResource, sm.smCount));
#endif

}  // namespace kiln::cuda
