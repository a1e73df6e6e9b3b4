// A ring of stages in shared memory, which a producer has TMA fill and consumers read. Each stage has a
// "full" and an "empty" mbarrier. Every thread keeps its own place in the ring.
#pragma once

#include "hopper/instructions.cuh"

namespace kiln {

class Ring {
 public:
  // There are two barriers for each stage.
  KILN_DEVICE Ring(u64* barriers, int stages) : barriers_(barriers), stages_(stages) {}

  // The whole block calls this, and then passes a barrier. A stage is empty once `readers` have released it,
  // and full once `writers` have said what bytes to expect, and those have come.
  KILN_DEVICE void initialise(u32 readers, u32 writers = 1) const {
    if (thread_index() >= stages_) return;
    mbarrier_init(full(thread_index()), writers);
    mbarrier_init(empty(thread_index()), readers);
  }

  KILN_DEVICE int stage() const { return stage_; }

  KILN_DEVICE void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  KILN_DEVICE void skip(int stages) {
    const u32 ahead = stage_ + stages;
    stage_ = int(ahead % u32(stages_));
    parity_ ^= ahead / u32(stages_) & 1;
  }

  // The producer's side. The copies that fill a stage count their bytes at its `barrier()`.
  KILN_DEVICE void wait_until_empty() const { mbarrier_wait_parity(empty(stage_), parity_ ^ 1); }
  KILN_DEVICE void expect(u32 bytes) const { mbarrier_arrive_expect_tx(full(stage_), bytes); }
  KILN_DEVICE u64* barrier() const { return full(stage_); }

  KILN_DEVICE void drain() {
    for (int i = 0; i < stages_; ++i, advance()) wait_until_empty();
  }

  // The consumers' side. `rank` is that of the producer's block in the cluster.
  KILN_DEVICE void wait_until_full() const { mbarrier_wait_parity(full(stage_), parity_); }
  KILN_DEVICE void release(int stage, int rank) const { mbarrier_arrive_cluster(rank, empty(stage)); }

 private:
  KILN_DEVICE u64* full(int stage) const { return barriers_ + 2 * stage; }
  KILN_DEVICE u64* empty(int stage) const { return barriers_ + 2 * stage + 1; }

  u64* const barriers_;
  const int stages_;
  int stage_ = 0;
  u32 parity_ = 0;
};

}  // namespace kiln
