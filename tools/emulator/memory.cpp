#include "tools/emulator/memory.hpp"

#include <bit>
#include <cstring>
#include <map>
#include <new>

namespace kiln::emulator {
namespace {

constexpr std::size_t kCapacity = std::size_t{8} << 30;
constexpr std::align_val_t kAlignment{256};

struct Allocation {
  std::size_t bytes;
  int device;
};

struct Memory {
  std::map<cuda::Address, Allocation> blocks;
  std::size_t total = 0;
};

Memory& memory() {
  static auto& memory = *new Memory;
  return memory;
}

}  // namespace

cuda::Address allocate(std::size_t bytes, int device) {
  void* block = bytes <= kCapacity - memory().total ? operator new(bytes, kAlignment, std::nothrow) : nullptr;
  if (block == nullptr) return 0;
  std::memset(block, 0xff, bytes);
  memory().total += bytes;
  return memory().blocks.emplace(std::bit_cast<cuda::Address>(block), Allocation{bytes, device}).first->first;
}

bool release(cuda::Address address) {
  const auto block = memory().blocks.extract(address);
  if (block.empty()) return false;
  memory().total -= block.mapped().bytes;
  operator delete(std::bit_cast<void*>(address), kAlignment);
  return true;
}

bool is_allocated(cuda::Address address, std::size_t bytes) {
  const auto after = memory().blocks.upper_bound(address);
  if (after == memory().blocks.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  return address - start <= block.bytes && bytes <= block.bytes - (address - start);
}

int device_at(cuda::Address address) {
  return is_allocated(address, 1) ? std::prev(memory().blocks.upper_bound(address))->second.device : -1;
}

std::size_t allocated_bytes() { return memory().total; }

}  // namespace kiln::emulator
