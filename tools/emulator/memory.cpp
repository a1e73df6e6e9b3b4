#include "tools/emulator/memory.hpp"

#include <bit>
#include <cstring>
#include <map>
#include <new>

namespace kiln::emulator {
namespace {

constexpr std::size_t kCapacity = std::size_t{8} << 30;
constexpr std::align_val_t kAlignment{256};

struct Memory {
  std::map<cuda::Address, std::size_t> blocks;
  std::size_t total = 0;
};

Memory& memory() {
  static auto& memory = *new Memory;
  return memory;
}

}  // namespace

cuda::Address allocate(std::size_t bytes) {
  void* block = bytes <= kCapacity - memory().total ? operator new(bytes, kAlignment, std::nothrow) : nullptr;
  if (block == nullptr) return 0;
  std::memset(block, 0xff, bytes);
  memory().total += bytes;
  return memory().blocks.emplace(std::bit_cast<cuda::Address>(block), bytes).first->first;
}

bool release(cuda::Address address) {
  const auto block = memory().blocks.extract(address);
  if (block.empty()) return false;
  memory().total -= block.mapped();
  operator delete(std::bit_cast<void*>(address), kAlignment);
  return true;
}

bool is_allocated(cuda::Address address, std::size_t bytes) {
  const auto after = memory().blocks.upper_bound(address);
  if (after == memory().blocks.begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return address - start <= size && bytes <= size - (address - start);
}

std::size_t allocated_bytes() { return memory().total; }

}  // namespace kiln::emulator
