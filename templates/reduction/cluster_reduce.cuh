// The one reduction across the blocks of a cluster. Each block writes its values into every other's shared
// memory, and merges what it receives in order of rank. It waits on an mbarrier, since the cluster's own
// barrier would also wait for every store that the SM has in flight.
#pragma once

#include "prelude/block_reduce.cuh"

namespace kiln {

// For `Rounds` reductions, in each of which a block sends `Bytes` at most.
template <int MostBlocks, int Rounds, int Bytes>
struct ClusterExchange {
  u64 arrivals[Rounds];

  // A block can be one round ahead of another, but not two.
  u32 words[Rounds > 1 ? 2 : 1][MostBlocks * Bytes / 4];

  // The whole block calls it, as early as it can.
  KILN_DEVICE void open() {
    if (thread_index() < Rounds) mbarrier_init(&arrivals[thread_index()], 1);
    cluster_arrive();
  }

  // The block is one row of groups, and the first `blocks` lanes of each hold its values.
  template <int Round, class Merge, class T, int N>
  KILN_DEVICE void reduce(Merge merge, T (&values)[N], Lanes lanes, int blocks) {
    constexpr int kWords = (sizeof(values) + 3) / 4;
    const auto word_from = [&](int rank, int word) {
      return &words[Round % 2][(rank * kWords + word) * lanes.stride() + lanes.first_thread()];
    };
    u32 parts[kWords] = {};
    memcpy(parts, values, sizeof(values));

    if constexpr (Round == 0) cluster_wait();
    if (thread_index() == 0) {
      mbarrier_arrive_expect_tx(&arrivals[Round], blocks * lanes.stride() * sizeof(parts));
    }
    if (lanes.own() < blocks) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        st_async(lanes.own(), word_from(block_index() & (blocks - 1), i), parts[i], &arrivals[Round]);
      }
    }
    mbarrier_wait_parity(&arrivals[Round], 0);

#pragma unroll
    for (int rank = 0; rank < MostBlocks; ++rank) {
      if (rank >= blocks) break;
#pragma unroll
      for (int i = 0; i < kWords; ++i) parts[i] = *word_from(rank, i);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values[i] = rank == 0 ? bits_as<T>(parts, i) : merge(values[i], bits_as<T>(parts, i));
      }
    }
  }
};

}  // namespace kiln
