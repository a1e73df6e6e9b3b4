// The one reduction across the blocks of a cluster. Each block mails its values to all the others, and adds
// up its mail in order of rank. A cluster's own barrier would wait for every store that the SM has in flight.
#pragma once

#include "prelude/block_reduce.cuh"

namespace kiln {

// For `Rounds` reductions, in each of which a block sends `Bytes` at most.
template <int MostBlocks, int Rounds, int Bytes>
struct Mailbox {
  u64 arrivals[Rounds];

  // A block can be one round ahead of another, but not two.
  u32 words[Rounds > 1 ? 2 : 1][MostBlocks * Bytes / 4];

  // The whole block calls it, as early as it can.
  KILN_DEVICE void open() {
    if (thread_index() < Rounds) open_barrier(&arrivals[thread_index()], 1);
    arrive_in_cluster();
  }

  // The block is one row of teams, and the first `blocks` lanes of each hold its values.
  template <int Round, class Merge, class T, int N>
  KILN_DEVICE void reduce(Merge merge, T (&values)[N], Lanes lanes, int blocks) {
    constexpr int kWords = (sizeof(values) + 3) / 4;
    const auto slot = [&](int rank, int word) {
      return &words[Round % 2][(rank * kWords + word) * lanes.stride() + lanes.first_thread()];
    };
    u32 parts[kWords] = {};
    memcpy(parts, values, sizeof(values));

    if constexpr (Round == 0) wait_for_cluster();
    if (thread_index() == 0) expect_bytes(&arrivals[Round], blocks * lanes.stride() * sizeof(parts));
    if (lanes.own() < blocks) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        send_word(lanes.own(), slot(block_index() & (blocks - 1), i), parts[i], &arrivals[Round]);
      }
    }
    wait_for_phase(&arrivals[Round], 0);

#pragma unroll
    for (int rank = 0; rank < MostBlocks; ++rank) {
      if (rank >= blocks) break;
#pragma unroll
      for (int i = 0; i < kWords; ++i) parts[i] = *slot(rank, i);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values[i] = rank == 0 ? bits_as<T>(parts, i) : merge(values[i], bits_as<T>(parts, i));
      }
    }
  }
};

}  // namespace kiln
