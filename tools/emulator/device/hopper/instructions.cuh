// templates/hopper/instructions.cuh for the host.
#pragma once

#include "hopper/tensor_map.cuh"
#include "prelude/hardware.cuh"

namespace kiln {

inline char* swizzled_shared_memory() { return dynamic_shared_memory(); }
inline int block_count() { return int(kiln_machine->blocks.x); }
inline int lane_index() { return thread_index() % 32; }

inline int warp_index() {
  kiln_machine->exchange("a shuffle", {});
  return thread_index() / 32;
}

// The ISA does not say which lane it is, so it is not the first.
inline bool elect_sync() {
  kiln_machine->exchange("elect", {});
  return lane_index() == 5;
}

inline void sync_cluster() {
  cluster_arrive();
  cluster_wait();
}

template <int Threads>
void bar_arrive(int number) {
  kiln_machine->barrier(number, Threads, false);
}

template <int Threads>
void bar_sync(int number) {
  kiln_machine->barrier(number, Threads, true);
}

inline void mbarrier_arrive_cluster(int rank, u64* barrier) {
  kiln_machine->mbarrier_arrive(kiln_machine->in_block(rank, barrier), 0);
}

template <class T>
const T* mapa_pointer(int rank, const T* own) {
  return static_cast<const T*>(kiln_machine->in_block(rank, own));
}

inline void store_shared(void* to, u32 first, u32 second) { *static_cast<Word<8>*>(to) = {first, second}; }

// Lanes 4r to 4r + 3 hold row r of each matrix, or with Transpose its column r.
template <bool Transpose>
void stmatrix_x4(void* row, const u32 (&from)[4]) {
  const emulator::Offer* lanes = kiln_machine->exchange("stmatrix", {from[0], from[1], from[2], from[3]});
  const int matrix = lane_index() / 8;
  for (int column = 0; column < 8; ++column) {
    const int group = Transpose ? column : lane_index() % 8;
    const int place = Transpose ? lane_index() % 8 : column;
    static_cast<u16*>(row)[column] = bits_as<u16>(lanes[4 * group + place / 2].words[matrix], place % 2);
  }
}

// The host has registers enough.
template <int Count>
void setmaxnreg_dec() {
  kiln_machine->exchange("setmaxnreg", {});
}

template <int Count>
void setmaxnreg_inc() {
  kiln_machine->exchange("setmaxnreg", {});
}

inline void prefetch_tensormap(const TensorMap& /*map*/) {}

inline void tma_load(const char* to, const TensorMap& map, Corner from, u64* barrier) {
  kiln_machine->tma_load({&map, {from.column, from.row, from.plane}, to}, barrier, 0);
}

inline void tma_load_multicast(const char* to, const TensorMap& map, Corner from, u64* barrier) {
  constexpr u32 kBothBlocks = 3;
  kiln_machine->tma_load({&map, {from.column, from.row, from.plane}, to}, barrier, kBothBlocks);
}

inline void fence_proxy_async() { kiln_machine->fence_proxy_async(); }

inline void tma_store(const TensorMap& map, Corner to, const char* from) {
  kiln_machine->tma_store({&map, {to.column, to.row, to.plane}, from});
}

template <int LeftPending>
void tma_store_wait_read() {
  kiln_machine->tma_store_wait_read(LeftPending);
}

}  // namespace kiln
