// How the running thread waits for others: in its warp, at its block's numbered barriers, at its cluster's,
// and at mbarriers. Most are described as members of Machine.
#pragma once

#include "tools/emulator/cluster.hpp"

namespace kiln::emulator {

const Offer* exchange_among(unsigned mask, const char* instruction, const Offer& offer);

/// Waits for the whole warp, and has the last lane that comes do `work` for all.
void once_for_warp(const char* instruction, const std::function<void()>& work);

void barrier(int number, int threads, bool waits);
void cluster_arrive();
void cluster_wait();

/// For a thread that has just ended, and that none need wait for.
void leave_barriers();

void mbarrier_init(void* barrier, unsigned arrivals);
void mbarrier_arrive(void* barrier, unsigned expected_bytes);
void mbarrier_wait_parity(void* barrier, unsigned parity);

/// Ends the kernel unless an mbarrier is there.
Mbarrier& mbarrier_at(const void* address);

/// For bytes that have landed.
void count_bytes(Mbarrier& barrier, int bytes);

}  // namespace kiln::emulator
