#pragma once

#include "runtime/cuda/api.hpp"

namespace kiln::emulator {

// X(our name, NVIDIA's name, value), for the statuses that only the emulator needs to name.
#define KILN_EMULATOR_STATUSES(X)                                    \
  X(kInvalidValue, CUDA_ERROR_INVALID_VALUE, 1)                      \
  X(kInvalidImage, CUDA_ERROR_INVALID_IMAGE, 200)                    \
  X(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201)                \
  X(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE, 400)                  \
  X(kNotFound, CUDA_ERROR_NOT_FOUND, 500)                            \
  X(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
  X(kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS, 716)          \
  X(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719)                    \
  X(kNotSupported, CUDA_ERROR_NOT_SUPPORTED, 801)                    \
  X(kCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
  X(kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)

#define KILN_DEFINE_STATUS(name, theirs, value) constexpr cuda::Status name = value;
KILN_EMULATOR_STATUSES(KILN_DEFINE_STATUS)
#undef KILN_DEFINE_STATUS

}  // namespace kiln::emulator
