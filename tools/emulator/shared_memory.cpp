#include "tools/emulator/shared_memory.hpp"

#include <bit>
#include <cstring>

namespace kiln::emulator {
namespace {

// The system keeps the first kilobyte.
constexpr unsigned kFirstAddress = 1024;
constexpr int kRankShift = 24;

std::ptrdiff_t offset_in(const Block& block, const void* pointer) {
  return std::bit_cast<std::ptrdiff_t>(pointer) -
         std::bit_cast<std::ptrdiff_t>(block.instance->shared_memory);
}

bool is_dynamic(std::ptrdiff_t offset) {
  return offset >= 0 && offset < kMostSharedBytes + kSharedGuardBytes;
}

char* async_view_of(Block& block, const char* pointer) {
  block.async_view.resize(this_cluster().grid.shared_bytes, kPoison);
  return block.async_view.data() + offset_in(block, pointer);
}

}  // namespace

unsigned shared_address(const void* pointer) {
  const std::ptrdiff_t offset = offset_in(this_block(), pointer);
  if (!is_dynamic(offset)) {
    stop_kernel(kIllegalAddress, "gives TMA or wgmma a place outside dynamic shared memory");
  }
  const int rank = this_block().index % this_cluster().grid.cluster_size;
  return (rank << kRankShift) + kFirstAddress + offset;
}

char* shared_pointer(unsigned address) {
  constexpr int kBytes = 16;
  const unsigned offset = (address % (1U << kRankShift)) - kFirstAddress;
  if (const int size = this_cluster().grid.shared_bytes;
      offset >= static_cast<unsigned>(size / kBytes * kBytes)) {
    stop_kernel(kIllegalAddress,
                formatted("has TMA or wgmma reach byte {} of {} bytes of dynamic shared memory",
                          static_cast<int>(offset), size));
  }
  return this_block().instance->shared_memory + offset;
}

Block& block_of_rank(int rank) {
  std::deque<Block>& blocks = this_cluster().blocks;
  if (rank < 0 || rank >= std::ssize(blocks)) {
    refuse("names block {} of a cluster of {}", rank, blocks.size());
  }
  if (blocks[rank].live_threads == 0) refuse("reaches into block {}, which has ended", blocks[rank].index);
  return blocks[rank];
}

// Static shared memory lies at the same distance from the dynamic in each instance.
void* in_block(int rank, const void* pointer) {
  return block_of_rank(rank).instance->shared_memory + offset_in(this_block(), pointer);
}

void check_shared(const Block& block, const void* pointer, int bytes, int alignment) {
  const std::ptrdiff_t offset = offset_in(block, pointer);
  if (offset % alignment != 0) {
    stop_kernel(kMisalignedAddress,
                formatted("uses shared memory that is not aligned to {} bytes", alignment));
  }
  if (const int size = this_cluster().grid.shared_bytes; is_dynamic(offset) && offset + bytes > size) {
    stop_kernel(kIllegalAddress, formatted("uses {} bytes at byte {} of {} bytes of dynamic shared memory",
                                           bytes, offset, size));
  }
}

std::string name_of_mbarrier(const Block& block, const void* address) {
  const std::ptrdiff_t offset = offset_in(block, address);
  return is_dynamic(offset) ? formatted("the mbarrier at byte {} of block {}", offset, block.index)
                            : formatted("a static mbarrier of block {}", block.index);
}

// Ordinary stores cannot be watched, so any thread's fence counts for all that the block writes until the
// next read that needs it.
void fence_proxy_async() { this_block().has_fenced = true; }

void check_async_read(const char* from, int bytes, const char* reader) {
  Block& block = this_block();
  if (std::memcmp(async_view_of(block, from), from, bytes) == 0) return;
  if (!std::exchange(block.has_fenced, false)) {
    refuse("has {} read byte {} of shared memory, which was written with no fence.proxy.async after it",
           reader, offset_in(block, from));
  }
  std::memcpy(block.async_view.data(), block.instance->shared_memory, block.async_view.size());
}

void write_async(Block& block, char* to, const char* from, int bytes) {
  std::memcpy(to, from, bytes);
  std::memcpy(async_view_of(block, to), from, bytes);
}

}  // namespace kiln::emulator
