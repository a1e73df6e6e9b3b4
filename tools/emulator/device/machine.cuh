// What an emulated kernel asks of the emulator. Both sides include this file.
#pragma once

namespace kiln::emulator {

/// What one lane shows to the rest of its warp.
struct Offer {
  unsigned words[6];
};

struct Extents {
  unsigned x, y, z;
};

/// The most dynamic shared memory that a block has on any emulated card, and the bytes after it that are
/// watched for stray writes.
constexpr int kMostSharedBytes = 227 * 1024;
constexpr int kSharedGuardBytes = 1024;

enum class Element : char { f16, bf16, tf32, e4m3, e5m2, i8 };

/// One thread's operands of a wgmma.
struct Wgmma {
  float* accumulators;  ///< For i8, the bits of integers.
  int columns;
  Element a_element, b_element;
  bool is_a_k_major, is_b_k_major;
  bool adds;
  unsigned long long a_descriptor, b_descriptor;
  const unsigned* a_registers;  ///< In place of its descriptor, unless null.
};

/// A box of a tensor map of rank 3, and its place in shared memory.
struct Box {
  const void* map;
  int corner[3];
  const char* shared;
};

struct Machine {
  /// These count along x first.
  int thread;
  int block;
  Extents threads;
  Extents blocks;

  /// Waits for the lanes of `mask` that have not ended, which must be at the same `instruction`. Returns the
  /// offers of all 32, with zeros for those that have ended.
  const Offer* (*exchange_among)(unsigned mask, const char* instruction, const Offer& offer);

  const Offer* exchange(const char* instruction, const Offer& offer) const {
    return exchange_among(~0U, instruction, offer);
  }

  /// Barrier 0 with 0 threads is that of all the block's threads that have not ended.
  void (*barrier)(int number, int threads, bool waits);

  void (*pdl_wait)();
  void (*allow_reading_ahead)(bool is_allowed);

  /// Ends the kernel unless the bytes lie in one allocation and start at a multiple of their number.
  void (*check_global)(const void* address, int bytes);
  void (*check_store)(const void* address, int bytes);

  /// The same for one byte, which may come before `pdl_wait`.
  void (*check_prefetch)(const void* address);

  /// Says that the thread may be spinning until an earlier block has written something.
  void (*poll)();

  void (*cp_async)(void* to, const void* from, bool is_present);
  void (*cp_async_commit_group)();
  void (*cp_async_wait_group)(int groups_left_pending);

  // The rest is sm_90's. Pointers are to the block's own shared memory, and a rank moves them to another's.

  unsigned (*shared_address)(const void* pointer);
  void* (*in_block)(int rank, const void* pointer);
  void (*cluster_arrive)();
  void (*cluster_wait)();

  void (*mbarrier_init)(void* barrier, unsigned arrivals);
  void (*mbarrier_arrive)(void* barrier, unsigned expected_bytes);
  void (*mbarrier_wait_parity)(void* barrier, unsigned parity);
  void (*st_async)(int rank, void* to, unsigned word, void* barrier);

  /// Bit r of `blocks` sends it to rank r. With no bit, it comes to this block.
  void (*tma_load)(const Box& box, void* barrier, unsigned blocks);
  void (*tma_store)(const Box& box);
  void (*tma_store_wait_read)(int left_pending);
  void (*fence_proxy_async)();

  void (*wgmma_fence)();
  void (*wgmma)(const Wgmma& operands);
  void (*wgmma_commit_group)();
  void (*wgmma_wait_group)(int groups_left_pending);
};

}  // namespace kiln::emulator
