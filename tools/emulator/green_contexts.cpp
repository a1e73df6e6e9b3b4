// The driver's entry points for green contexts. Those that wait are with the other streams and events.
#include <list>

#include "tools/emulator/state.hpp"

namespace kiln {

cuda::GreenContext emulator::as_green(cuda::ContextHandle context) {
  return context != nullptr && context->primary != nullptr ? static_cast<cuda::GreenContext>(context)
                                                           : nullptr;
}

namespace cuda {

using namespace emulator;

struct OpaqueResourceDescriptor {
  unsigned sm_count;
};

namespace {

DeviceResource sms(unsigned count) { return {kSmResource, {}, count, {}}; }

}  // namespace

// An A100's, so that there is something to split. Its attribute says fewer.
Status cuDeviceGetDevResource(int /*device*/, DeviceResource* resource, int /*type*/) {
  return give(resource, sms(108));
}

Status cuDevSmResourceSplitByCount(DeviceResource* groups, unsigned* group_count, const DeviceResource* whole,
                                   DeviceResource* rest, unsigned /*flags*/, unsigned count) {
  if (*group_count != 1) return kNotSupported;
  if (count > whole->sm_count) return kInvalidValue;
  return give(groups, sms(count)) | give(rest, sms(whole->sm_count - count));
}

// The driver has no call to destroy one.
Status cuDevResourceGenerateDesc(ResourceDescriptor* descriptor, DeviceResource* resources, unsigned count) {
  static auto& descriptors = *new std::list<OpaqueResourceDescriptor>;
  const auto lock = lock_driver();
  return count == 1
             ? give(descriptor, &descriptors.emplace_back(OpaqueResourceDescriptor{resources->sm_count}))
             : kNotSupported;
}

Status cuGreenCtxCreate(GreenContext* green, ResourceDescriptor descriptor, int device, unsigned flags) {
  if (flags != kGreenDefaultStream) return kInvalidValue;
  ContextHandle primary = nullptr;
  cuDevicePrimaryCtxRetain(&primary, device);
  return give(green,
              new OpaqueGreenContext{{new_context_id(), device, kSuccess, primary}, descriptor->sm_count});
}

Status cuGreenCtxDestroy(GreenContext green) {
  delete green;
  return kSuccess;
}

Status cuGreenCtxGetDevResource(GreenContext green, DeviceResource* resource, int /*type*/) {
  return give(resource, sms(green->sm_count));
}

Status cuGreenCtxStreamCreate(StreamHandle* stream, GreenContext green, unsigned flags, int priority) {
  return flags == kNonBlockingStream ? give(stream, new EmulatedStream{green, false, priority})
                                     : kInvalidValue;
}

Status cuStreamGetCtx_v2(StreamHandle stream, ContextHandle* context, GreenContext* green) {
  ContextHandle own = nullptr;
  cuStreamGetCtx(stream, &own);
  if (own == nullptr) return kInvalidContext;
  return give(context, own->primary != nullptr ? own->primary : own) | give(green, as_green(own));
}

}  // namespace cuda
}  // namespace kiln
