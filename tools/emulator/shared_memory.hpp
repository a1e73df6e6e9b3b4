// Addresses in shared memory: across the blocks of a cluster, and as TMA and wgmma see them.
#pragma once

#include "tools/emulator/cluster.hpp"

namespace kiln::emulator {

/// Of a pointer into the running block's dynamic shared memory. As on the card, the block's rank lies above.
unsigned shared_address(const void* pointer);

/// The place that an address names in the running block, whatever its rank.
char* shared_pointer(unsigned address);

/// Ends the kernel unless the cluster has such a block, and it has not ended.
Block& block_of_rank(int rank);

/// The place in the block `rank` that `pointer` names in the running one.
void* in_block(int rank, const void* pointer);

/// Ends the kernel if the bytes are not aligned, or start in the block's dynamic shared memory and end beyond
/// what it was launched with.
void check_shared(const Block& block, const void* pointer, int bytes, int alignment);

std::string name_of_mbarrier(const Block& block, const void* address);

/// Where TMA and wgmma keep the 16 bytes at `address`, in rows of `row_bytes`: 16 for no swizzle, 32, 64 or
/// 128.
inline unsigned swizzled(unsigned address, int row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 16));
}

// TMA and wgmma belong to the async proxy, which sees ordinary writes only after a fence.

void fence_proxy_async();

/// Ends the kernel if a thread wrote the bytes and did not fence.
void check_async_read(const char* from, int bytes, const char* reader);
void write_async(Block& block, char* to, const char* from, int bytes);

}  // namespace kiln::emulator
