// The driver's entry points for memory.
#include <bit>
#include <cstring>
#include <map>
#include <span>

#include "tools/emulator/memory.hpp"
#include "tools/emulator/state.hpp"

namespace kiln::cuda {

using namespace emulator;

struct OpaquePool {
  std::set<int> peers;
};

namespace {

OpaquePool& pool_on(int device) {
  static auto& pools = *new std::map<int, OpaquePool>;
  return pools[device];
}

}  // namespace

bool kilnEmulatorPoolIsOpen(int device, int peer) {
  const auto lock = lock_driver();
  return pool_on(device).peers.contains(peer);
}

std::size_t kilnEmulatorAllocatedBytes() {
  const auto lock = lock_driver();
  return allocated_bytes();
}

Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const auto lock = lock_driver();
  if (const Status status = check_unsafe_call()) return status;
  if (bytes == 0) return kInvalidValue;
  *address = allocate(bytes, current_context()->device);
  return *address != 0 ? kSuccess : kOutOfMemory;
}

Status cuMemFree_v2(Address address) {
  const auto lock = lock_driver();
  if (const Status status = check_unsafe_call()) return status;
  return release(address) ? kSuccess : kInvalidValue;
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* properties) {
  const auto lock = lock_driver();
  return give(pool, &pool_on(properties->device));
}

Status cuMemPoolSetAccess(Pool pool, const PoolAccess* accesses, std::size_t count) {
  const auto lock = lock_driver();
  for (const PoolAccess& access : std::span(accesses, count)) {
    if (access.location_type != kOnDevice || access.flags != kReadAndWrite) return kNotSupported;
    pool->peers.insert(access.device);
  }
  return kSuccess;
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

Status cuMemFreeHost(void* pointer) { return cuMemFree_v2(std::bit_cast<Address>(pointer)); }

Status cuMemHostGetDevicePointer_v2(Address* address, void* pointer, unsigned /*flags*/) {
  return give(address, std::bit_cast<Address>(pointer));
}

Status cuPointerGetAttributes(unsigned count, int* attributes, void** values, Address address) {
  constexpr int kDeviceMemory = 2;
  const auto lock = lock_driver();
  const int device = device_at(address);
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] != kPointerOrdinal && attributes[i] != kPointerMemoryType) return kNotSupported;
    const int memory_type = device >= 0 ? kDeviceMemory : 0;
    *static_cast<int*>(values[i]) = attributes[i] == kPointerOrdinal ? device : memory_type;
  }
  return kSuccess;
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
