// wgmma, one warp's 16 rows at a time. All are described as members of Machine.
//
// It may read its operands at any time between its issue and its wait, so they must hold the same at both.
// Its accumulators hold NaN meanwhile.
#pragma once

#include "tools/emulator/device/machine.cuh"

namespace kiln::emulator {

void wgmma_fence();
void wgmma(const Wgmma& operands);
void wgmma_commit_group();
void wgmma_wait_group(int groups_left_pending);

}  // namespace kiln::emulator
