// The driver's entry points for memory.
#include <bit>
#include <cstring>

#include "tools/emulator/memory.hpp"
#include "tools/emulator/state.hpp"

namespace kiln::cuda {

using namespace emulator;

struct OpaquePool {};

std::size_t kilnEmulatorAllocatedBytes() {
  const auto lock = lock_driver();
  return allocated_bytes();
}

Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const auto lock = lock_driver();
  if (const Status status = check_unsafe_call()) return status;
  if (bytes == 0) return kInvalidValue;
  *address = allocate(bytes);
  return *address != 0 ? kSuccess : kOutOfMemory;
}

Status cuMemFree_v2(Address address) {
  const auto lock = lock_driver();
  if (const Status status = check_unsafe_call()) return status;
  return release(address) ? kSuccess : kInvalidValue;
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* /*properties*/) {
  static OpaquePool only_pool;
  return give(pool, &only_pool);
}

Status cuMemPoolSetAttribute(Pool /*pool*/, int attribute, void* /*value*/) {
  return attribute == kReleaseThreshold ? kSuccess : kNotSupported;
}

// The pool keeps nothing idle, and its memory is counted with the rest.
Status cuMemPoolGetAttribute(Pool /*pool*/, int attribute, void* value) {
  return attribute == kReservedBytes ? give(static_cast<std::uint64_t*>(value), kilnEmulatorAllocatedBytes())
                                     : kNotSupported;
}

Status cuMemAllocFromPoolAsync(Address* address, std::size_t bytes, Pool /*pool*/, StreamHandle stream) {
  const auto lock = lock_driver();
  const Status status = check_not_captured(stream);
  return status != kSuccess ? status : cuMemAlloc_v2(address, bytes);
}

Status cuMemFreeAsync(Address address, StreamHandle stream) {
  const auto lock = lock_driver();
  const Status status = check_not_captured(stream);
  return status != kSuccess ? status : cuMemFree_v2(address);
}

Status cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  Address address = 0;
  const Status status = cuMemAlloc_v2(&address, bytes);
  *pointer = std::bit_cast<void*>(address);
  return status;
}

Status cuMemHostGetDevicePointer_v2(Address* address, void* pointer, unsigned /*flags*/) {
  return give(address, std::bit_cast<Address>(pointer));
}

namespace {

Status copy(void* to, const void* from, std::size_t bytes, Address on_device, StreamHandle stream) {
  const auto lock = lock_driver();
  if (!is_allocated(on_device, bytes)) return kInvalidValue;
  return submit(stream, [=] {
    std::memcpy(to, from, bytes);
    return kSuccess;
  });
}

}  // namespace

Status cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, StreamHandle stream) {
  return copy(std::bit_cast<void*>(to), from, bytes, to, stream);
}

Status cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  const auto lock = lock_driver();
  if (!is_allocated(from, bytes)) return kInvalidValue;
  return cuMemcpyHtoDAsync_v2(to, std::bit_cast<const void*>(from), bytes, stream);
}

Status cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, StreamHandle stream) {
  return copy(to, std::bit_cast<const void*>(from), bytes, from, stream);
}

}  // namespace kiln::cuda
