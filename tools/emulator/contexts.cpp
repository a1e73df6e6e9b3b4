// The driver's entry points for devices and contexts.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <map>

#include "tools/emulator/card.hpp"
#include "tools/emulator/state.hpp"

namespace kiln {
namespace {

constexpr int kDevices = 2;

// Plain data, so that it outlives the destructors that run as a thread or the process ends.
struct ContextStack {
  std::array<cuda::ContextHandle, 32> contexts;
  std::size_t depth;
};

thread_local ContextStack stack;

// Like the real driver, it serves only the process that started it, and no child of that.
std::atomic<pid_t> starter = 0;
bool has_started() { return starter == getpid(); }

const char* name_of(cuda::Status status) {
#define KILN_NAME(ours, theirs, value) \
  if (status == (value)) return #theirs;
  KILN_EMULATOR_STATUSES(KILN_NAME)
  KILN_NAME(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, cuda::kOutOfMemory)
  KILN_NAME(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, cuda::kNotInitialized)
  KILN_NAME(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuda::kCaptureImplicit)
  KILN_NAME(kInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE, cuda::kInvalidClusterSize)
#undef KILN_NAME
  return nullptr;
}

std::map<cuda::Status, const char*>& reports() {
  static auto& latest = *new std::map<cuda::Status, const char*>;
  return latest;
}

}  // namespace

// A caller may keep the name for good.
cuda::Status emulator::with_report(cuda::Status status, const std::string& report) {
  static auto& texts = *new std::set<std::string>;
  const auto lock = lock_driver();
  reports()[status] = texts.insert(std::string(name_of(status)) + ": " + report).first->c_str();
  return status;
}

std::unique_lock<std::recursive_mutex> emulator::lock_driver() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

cuda::ContextHandle emulator::current_context() {
  return stack.depth == 0 ? nullptr : stack.contexts[stack.depth - 1];
}

unsigned long long emulator::new_context_id() {
  static std::atomic<unsigned long long> next = kDevices;
  return next++;
}

namespace cuda {

using namespace emulator;

Status cuInit(unsigned /*flags*/) {
  if (starter == 0) {
    if (const char* problem = kilnEmulatorPresent(nullptr)) return with_report(kInvalidValue, problem);
    starter = getpid();
  }
  return has_started() ? kSuccess : kNotInitialized;
}

Status cuDriverGetVersion(int* version) { return give(version, 12000); }

Status cuGetErrorName(Status status, const char** name) {
  const auto lock = lock_driver();
  const auto reported = reports().find(status);
  *name = reported != reports().end() ? reported->second : name_of(status);
  return *name != nullptr ? kSuccess : kInvalidValue;
}

Status cuDeviceGetCount(int* count) { return has_started() ? give(count, kDevices) : kNotInitialized; }
Status cuDeviceGet(int* device, int ordinal) {
  return ordinal >= 0 && ordinal < kDevices ? give(device, ordinal) : kInvalidValue;
}

Status cuDeviceGetName(char* name, int capacity, int /*device*/) {
  return std::snprintf(name, capacity, "Kiln emulator") > 0 ? kSuccess : kInvalidValue;
}

Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  switch (attribute) {
    case kMajorArch: return give(value, card().arch / 10);
    case kMinorArch: return give(value, 0);
    case kSmCount: return give(value, card().sm_count);
    case kHasPools: return give(value, 1);
    default: return kInvalidValue;
  }
}

Status cuDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return give(can_access, device != peer ? 1 : 0);
}

Status cuDevicePrimaryCtxRetain(ContextHandle* context, int device) {
  static std::array<OpaqueContext, kDevices> primaries = {{{0, 0}, {1, 1}}};
  return give(context, &primaries.at(device));
}

Status cuCtxCreate_v2(ContextHandle* context, unsigned /*flags*/, int device) {
  *context = new OpaqueContext{new_context_id(), device};
  return cuCtxPushCurrent_v2(*context);
}

Status cuCtxDestroy_v2(ContextHandle context) {
  if (current_context() == context) cuCtxPopCurrent_v2(nullptr);
  delete context;
  return kSuccess;
}

Status cuCtxGetCurrent(ContextHandle* context) {
  return has_started() ? give(context, current_context()) : kNotInitialized;
}

Status cuCtxPushCurrent_v2(ContextHandle context) {
  if (context == nullptr || stack.depth == stack.contexts.size()) return kInvalidValue;
  if (GreenContext green = as_green(context)) {
    const auto lock = lock_driver();
    if (green->holds > 0 && green->holder != std::this_thread::get_id()) return kInvalidContext;
    green->holder = std::this_thread::get_id();
    ++green->holds;
  }
  return give(&stack.contexts[stack.depth++], context);
}

Status cuCtxPopCurrent_v2(ContextHandle* context) {
  if (stack.depth == 0) return kInvalidContext;
  if (GreenContext green = as_green(current_context())) {
    const auto lock = lock_driver();
    --green->holds;
  }
  return give(context, stack.contexts[--stack.depth]);
}

Status cuCtxGetId(ContextHandle context, unsigned long long* id) {
  return context != nullptr ? give(id, context->id) : kInvalidContext;
}
Status cuCtxGetDevice(int* device) {
  return current_context() != nullptr ? give(device, current_context()->device) : kInvalidContext;
}

}  // namespace cuda
}  // namespace kiln
