// Declares every entry point with the type that Kiln calls it by, so that a definition cannot differ.
#pragma once

#include <type_traits>

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

#define KILN_EXPORT(symbol, parameters) extern "C" [[gnu::visibility("default")]] Status symbol parameters;
KILN_DRIVER_FUNCTIONS(KILN_EXPORT)
KILN_GREEN_FUNCTIONS(KILN_EXPORT)
KILN_NVRTC_FUNCTIONS(KILN_EXPORT)
#undef KILN_EXPORT

extern "C" [[gnu::visibility("default")]] const char* kilnObjectFormat();

/// Chooses the architecture, such as "sm_90". With null, the environment does, unless one is chosen. Returns
/// null, or else why it cannot.
extern "C" [[gnu::visibility("default")]] const char* kilnEmulatorPresent(const char* arch);

/// Lets a test see whether a GPU's pool is open to another GPU.
extern "C" [[gnu::visibility("default")]] bool kilnEmulatorPoolIsOpen(int device, int peer);

/// Lets a test see leaks.
extern "C" [[gnu::visibility("default")]] std::size_t kilnEmulatorAllocatedBytes();

/// Lets a test see how often one stream was told to wait for another. A context stands for its default
/// stream.
extern "C" [[gnu::visibility("default")]] std::size_t kilnEmulatorWaits(StreamHandle waiting,
                                                                        StreamHandle awaited);

}  // namespace kiln::cuda

namespace kiln::emulator {

/// Returns a result the way a C entry point does.
template <class T>
cuda::Status give(T* to, std::type_identity_t<T> value) {
  if (to != nullptr) *to = value;
  return cuda::kSuccess;
}

}  // namespace kiln::emulator
