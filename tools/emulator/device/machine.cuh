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

struct Machine {
  /// These count along x first.
  int thread;
  int block;
  Extents threads;
  Extents blocks;
  char* shared_memory;

  void (*sync_block)();

  /// Waits for the whole warp, and returns the offers of its 32 lanes.
  const Offer* (*exchange)(const Offer& offer);

  /// Ends the kernel unless the bytes lie in one allocation and start at a multiple of their number.
  void (*check_global)(const void* address, int bytes);

  void (*cp_async)(void* to, const void* from, bool is_present);
  void (*cp_async_commit_group)();
  void (*cp_async_wait_group)(int groups_left_pending);
};

}  // namespace kiln::emulator
