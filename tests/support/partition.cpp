#include "tests/support/partition.hpp"

namespace kiln::test {
namespace {

cuda::DeviceResource all_sms(const cuda::Driver& used) {
  cuda::DeviceResource whole = {};
  ok(used.cuDeviceGetDevResource(used.device(0), &whole, cuda::kSmResource));
  return whole;
}

}  // namespace

bool can_partition_or_skip(unsigned sms, const cuda::Driver& used) {
  if (used.cuGreenCtxStreamCreate == nullptr) return skip("this test needs a driver with green contexts");
  return all_sms(used).sm_count > sms || skip("this test needs more than " + std::to_string(sms) + " SMs");
}

Partition::Partition(unsigned sms, Part part, const cuda::Driver& used) : driver_(used) {
  const cuda::ContextScope scope(used, cuda::primary_context(used, 0));
  const cuda::DeviceResource whole = all_sms(used);
  cuda::DeviceResource group = {};
  cuda::DeviceResource remainder = {};
  unsigned groups = 1;
  ok(used.cuDevSmResourceSplitByCount(&group, &groups, &whole, &remainder, 0, sms));
  cuda::ResourceDescriptor descriptor = nullptr;
  ok(used.cuDevResourceGenerateDesc(&descriptor, part == Part::group ? &group : &remainder, 1));
  ok(used.cuGreenCtxCreate(&green_, descriptor, used.device(0), cuda::kGreenDefaultStream));
  ok(used.cuGreenCtxStreamCreate(&stream_, green_, cuda::kNonBlockingStream, 0));
}

Partition::~Partition() {
  driver_.cuStreamSynchronize(stream_);
  driver_.cuStreamDestroy_v2(stream_);
  driver_.cuGreenCtxDestroy(green_);
}

}  // namespace kiln::test
