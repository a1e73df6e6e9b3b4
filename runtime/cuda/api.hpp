// The parts of libcuda and libnvrtc that Kiln uses, declared here so that building needs no toolkit.
// Each symbol is pinned by its versioned name. tests/abi_check.cpp compares this file with NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace kiln::cuda {

using Status = int;
using Address = std::uint64_t;

// The handles. What they point to is the driver's own business.
using ContextHandle = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using GreenContext = struct OpaqueGreenContext*;
using Module = struct OpaqueModule*;
using NvrtcProgram = struct OpaqueProgram*;
using Pool = struct OpaquePool*;
using ResourceDescriptor = struct OpaqueResourceDescriptor*;
using StreamHandle = void*;
using UserObject = struct OpaqueUserObject*;

// X(our name, NVIDIA's name, value)
#define KILN_CUDA_CONSTANTS(X)                                                  \
  X(kSuccess, CUDA_SUCCESS, 0)                                                  \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                  \
  X(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                             \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                                  \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                       \
  X(kBuiltinsFailure, NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)                 \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                       \
  X(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                  \
  X(kInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                  \
  X(kSmCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                     \
  X(kMajorArch, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)               \
  X(kMinorArch, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)               \
  X(kHasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                 \
  X(kPreferredCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)  \
  X(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kDependentLaunch, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  X(kPinnedAllocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                        \
  X(kClusterShape, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                    \
  X(kMapOfBytes, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                              \
  X(kMapOfHalves, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                            \
  X(kMapOfWords, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                             \
  X(kMapOfTf32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                           \
  X(kNotInterleaved, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                          \
  X(kSwizzleOf128Bytes, CU_TENSOR_MAP_SWIZZLE_128B, 3)                          \
  X(kL2FetchOf128Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                  \
  X(kL2FetchOf256Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 3)                  \
  X(kFillWithZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                       \
  X(kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                  \
  X(kReadAndWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                       \
  X(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                    \
  X(kPointerOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
  X(kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                    \
  X(kReservedBytes, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                    \
  X(kNonBlockingStream, CU_STREAM_NON_BLOCKING, 1)                              \
  X(kPortableHostMemory, CU_MEMHOSTALLOC_PORTABLE, 1)                           \
  X(kMappedHostMemory, CU_MEMHOSTALLOC_DEVICEMAP, 2)                            \
  X(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING, 2)                            \
  X(kGlobalCapture, CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                           \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                         \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                            \
  X(kCapturing, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                             \
  X(kNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                    \
  X(kMoveReference, CU_GRAPH_USER_OBJECT_MOVE, 1)

// Those of CUDA 12.5's green contexts.
#define KILN_GREEN_CONSTANTS(X)              \
  X(kSmResource, CU_DEV_RESOURCE_TYPE_SM, 1) \
  X(kGreenDefaultStream, CU_GREEN_CTX_DEFAULT_STREAM, 1)

#define KILN_DEFINE_CONSTANT(name, theirs, value) constexpr int name = value;
KILN_CUDA_CONSTANTS(KILN_DEFINE_CONSTANT)
KILN_GREEN_CONSTANTS(KILN_DEFINE_CONSTANT)
#undef KILN_DEFINE_CONSTANT

/// CU_STREAM_PER_THREAD. The handles below it, null and CU_STREAM_LEGACY, name the legacy default stream.
constexpr std::uintptr_t kPerThreadStream = 2;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> words;
};

struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int device;
  std::array<std::uint64_t, 9> reserved;
};

struct PoolAccess {
  int location_type;
  int device;
  int flags;
};

struct DeviceResource {
  int type;
  std::array<unsigned, 23> internal;
  unsigned sm_count;
  std::array<unsigned, 11> reserved;
};

// X(symbol, parameters). Each returns a Status.
#define KILN_DRIVER_FUNCTIONS(X)                                                                         \
  X(cuInit, (unsigned))                                                                                  \
  X(cuDriverGetVersion, (int*))                                                                          \
  X(cuGetErrorName, (Status, const char**))                                                              \
  X(cuDeviceGetCount, (int*))                                                                            \
  X(cuDeviceGet, (int*, int))                                                                            \
  X(cuDeviceGetName, (char*, int, int))                                                                  \
  X(cuDeviceGetAttribute, (int*, int, int))                                                              \
  X(cuDeviceCanAccessPeer, (int*, int, int))                                                             \
  X(cuDevicePrimaryCtxRetain, (ContextHandle*, int))                                                     \
  X(cuCtxCreate_v2, (ContextHandle*, unsigned, int))                                                     \
  X(cuCtxDestroy_v2, (ContextHandle))                                                                    \
  X(cuCtxGetCurrent, (ContextHandle*))                                                                   \
  X(cuCtxPushCurrent_v2, (ContextHandle))                                                                \
  X(cuCtxPopCurrent_v2, (ContextHandle*))                                                                \
  X(cuCtxGetId, (ContextHandle, unsigned long long*))                                                    \
  X(cuCtxGetDevice, (int*))                                                                              \
  X(cuStreamCreate, (StreamHandle*, unsigned))                                                           \
  X(cuStreamCreateWithPriority, (StreamHandle*, unsigned, int))                                          \
  X(cuStreamGetPriority, (StreamHandle, int*))                                                           \
  X(cuStreamDestroy_v2, (StreamHandle))                                                                  \
  X(cuStreamGetCtx, (StreamHandle, ContextHandle*))                                                      \
  X(cuStreamSynchronize, (StreamHandle))                                                                 \
  X(cuStreamWaitEvent, (StreamHandle, Event, unsigned))                                                  \
  X(cuStreamBeginCapture_v2, (StreamHandle, int))                                                        \
  X(cuStreamEndCapture, (StreamHandle, Graph*))                                                          \
  X(cuStreamGetCaptureInfo_v2, (StreamHandle, int*, std::uint64_t*, Graph*, const void**, std::size_t*)) \
  X(cuThreadExchangeStreamCaptureMode, (int*))                                                           \
  X(cuGraphInstantiateWithFlags, (GraphExec*, Graph, unsigned long long))                                \
  X(cuGraphLaunch, (GraphExec, StreamHandle))                                                            \
  X(cuGraphDestroy, (Graph))                                                                             \
  X(cuGraphExecDestroy, (GraphExec))                                                                     \
  X(cuUserObjectCreate, (UserObject*, void*, void (*)(void*), unsigned, unsigned))                       \
  X(cuGraphRetainUserObject, (Graph, UserObject, unsigned, unsigned))                                    \
  X(cuEventCreate, (Event*, unsigned))                                                                   \
  X(cuEventRecord, (Event, StreamHandle))                                                                \
  X(cuEventQuery, (Event))                                                                               \
  X(cuEventSynchronize, (Event))                                                                         \
  X(cuEventElapsedTime, (float*, Event, Event))                                                          \
  X(cuEventDestroy_v2, (Event))                                                                          \
  X(cuMemAlloc_v2, (Address*, std::size_t))                                                              \
  X(cuMemFree_v2, (Address))                                                                             \
  X(cuMemPoolCreate, (Pool*, const PoolProperties*))                                                     \
  X(cuMemPoolSetAccess, (Pool, const PoolAccess*, std::size_t))                                          \
  X(cuMemPoolSetAttribute, (Pool, int, void*))                                                           \
  X(cuMemPoolGetAttribute, (Pool, int, void*))                                                           \
  X(cuMemAllocFromPoolAsync, (Address*, std::size_t, Pool, StreamHandle))                                \
  X(cuMemFreeAsync, (Address, StreamHandle))                                                             \
  X(cuMemHostAlloc, (void**, std::size_t, unsigned))                                                     \
  X(cuMemFreeHost, (void*))                                                                              \
  X(cuMemHostGetDevicePointer_v2, (Address*, void*, unsigned))                                           \
  X(cuPointerGetAttributes, (unsigned, int*, void**, Address))                                           \
  X(cuMemcpyHtoDAsync_v2, (Address, const void*, std::size_t, StreamHandle))                             \
  X(cuMemcpyDtoHAsync_v2, (void*, Address, std::size_t, StreamHandle))                                   \
  X(cuMemcpyDtoDAsync_v2, (Address, Address, std::size_t, StreamHandle))                                 \
  X(cuModuleLoadData, (Module*, const void*))                                                            \
  X(cuModuleGetFunction, (Function*, Module, const char*))                                               \
  X(cuFuncSetAttribute, (Function, int, int))                                                            \
  X(cuOccupancyMaxActiveClusters, (int*, Function, const LaunchConfig*))                                 \
  X(cuTensorMapEncodeTiled,                                                                              \
    (TensorMap*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,                  \
     const std::uint32_t*, const std::uint32_t*, int, int, int, int))                                    \
  X(cuLaunchKernelEx, (const LaunchConfig*, Function, void**, void**))

// A driver older than CUDA 12.5 lacks these, and they are then null.
#define KILN_GREEN_FUNCTIONS(X)                                                               \
  X(cuStreamGetCtx_v2, (StreamHandle, ContextHandle*, GreenContext*))                         \
  X(cuDeviceGetDevResource, (int, DeviceResource*, int))                                      \
  X(cuDevSmResourceSplitByCount,                                                              \
    (DeviceResource*, unsigned*, const DeviceResource*, DeviceResource*, unsigned, unsigned)) \
  X(cuDevResourceGenerateDesc, (ResourceDescriptor*, DeviceResource*, unsigned))              \
  X(cuGreenCtxCreate, (GreenContext*, ResourceDescriptor, int, unsigned))                     \
  X(cuGreenCtxDestroy, (GreenContext))                                                        \
  X(cuGreenCtxGetDevResource, (GreenContext, DeviceResource*, int))                           \
  X(cuGreenCtxStreamCreate, (StreamHandle*, GreenContext, unsigned, int))                     \
  X(cuGreenCtxRecordEvent, (GreenContext, Event))                                             \
  X(cuGreenCtxWaitEvent, (GreenContext, Event))

#define KILN_NVRTC_FUNCTIONS(X)                                                             \
  X(nvrtcVersion, (int*, int*))                                                             \
  X(nvrtcGetNumSupportedArchs, (int*))                                                      \
  X(nvrtcGetSupportedArchs, (int*))                                                         \
  X(nvrtcCreateProgram,                                                                     \
    (NvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, (NvrtcProgram*))                                                   \
  X(nvrtcCompileProgram, (NvrtcProgram, int, const char* const*))                           \
  X(nvrtcGetProgramLogSize, (NvrtcProgram, std::size_t*))                                   \
  X(nvrtcGetProgramLog, (NvrtcProgram, char*))                                              \
  X(nvrtcGetCUBINSize, (NvrtcProgram, std::size_t*))                                        \
  X(nvrtcGetCUBIN, (NvrtcProgram, char*))                                                   \
  X(nvrtcGetPTXSize, (NvrtcProgram, std::size_t*))                                          \
  X(nvrtcGetPTX, (NvrtcProgram, char*))

#define KILN_DECLARE_POINTER(symbol, parameters) Status(*symbol) parameters = nullptr;

struct DriverApi {
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE_POINTER)
  KILN_GREEN_FUNCTIONS(KILN_DECLARE_POINTER)
};

struct NvrtcApi {
  KILN_NVRTC_FUNCTIONS(KILN_DECLARE_POINTER)
};

#undef KILN_DECLARE_POINTER

}  // namespace kiln::cuda
