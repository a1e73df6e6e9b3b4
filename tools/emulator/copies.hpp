// The running thread's accesses to global memory, and its asynchronous copies. All are described as members
// of Machine. A copy spoils its target at once and fills it as late as it may, so that a missing wait shows.
#pragma once

#include "tools/emulator/device/machine.cuh"

namespace kiln::emulator {

void check_global(const void* pointer, int bytes);
void check_store(const void* pointer, int bytes);
void check_prefetch(const void* pointer);

void cp_async(void* to, const void* from, bool is_present);
void cp_async_commit_group();
void cp_async_wait_group(int groups_left_pending);

void st_async(int rank, void* to, unsigned word, void* barrier);

void tma_load(const Box& box, void* barrier, unsigned blocks);
void tma_store(const Box& box);
void tma_store_wait_read(int left_pending);

}  // namespace kiln::emulator
