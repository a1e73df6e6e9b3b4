// Hopper's instructions for the tensor memory accelerator (TMA), for warps with roles, and for clusters.
#pragma once

#include "hopper/tensor_map.cuh"
#include "prelude/hardware.cuh"

namespace kiln {

// The swizzle repeats every 1024 bytes, and counts from address 0.
KILN_DEVICE char* swizzled_shared_memory() {
  extern __shared__ __align__(1024) char swizzled_bytes[];
  return swizzled_bytes;
}

// The shuffle tells the compiler that a warp's lanes agree, so that it can use uniform registers.
KILN_DEVICE int warp_index() { return __shfl_sync(~0u, thread_index() / 32, 0); }
KILN_DEVICE int lane_index() { return thread_index() & 31; }

// True in one lane of the warp, and always in the same one.
KILN_DEVICE bool elect_sync() {
  u32 is_chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(is_chosen));
  return is_chosen != 0;
}

KILN_DEVICE int block_count() { return gridDim.x; }

// Also lets each block see what the others have written to their shared memory. A full release, which is all
// that older compilers have, waits for the SM's global stores too.
KILN_DEVICE void sync_cluster() {
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 8
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#else
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  cluster_arrive();
#endif
  cluster_wait();
}

// One of the block's numbered barriers, which opens when `Threads` have signalled or waited.
template <int Threads>
KILN_DEVICE void bar_arrive(int number) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

template <int Threads>
KILN_DEVICE void bar_sync(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

KILN_DEVICE void mbarrier_arrive_cluster(int rank, u64* barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mapa_address(rank, barrier)) : "memory");
}

// Like mapa_address, for ordinary loads.
template <class T>
KILN_DEVICE const T* mapa_pointer(int rank, const T* own) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(rank));
  return own;
}

// The compiler would merge plain stores from several branches, and index the registers to do so.
KILN_DEVICE void store_shared(void* to, u32 first, u32 second) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(shared_address(to)), "r"(first), "r"(second)
               : "memory");
}

// Stores four 8x8 matrices of 16-bit elements, as ldmatrix_x4 loads them.
template <bool Transpose>
KILN_DEVICE void stmatrix_x4(void* row, const u32 (&from)[4]) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the asm.
  if constexpr (Transpose) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
        "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
        : "memory");
  } else {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
        "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
        : "memory");
  }
}

// A warpgroup gives registers back to the block, or waits until it can take them.
template <int Count>
KILN_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
KILN_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

KILN_DEVICE void prefetch_tensormap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Starts to copy a box to shared memory, and counts its bytes at `barrier`.
KILN_DEVICE void tma_load(char* to, const TensorMap& map, Corner from, u64* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(from.column), "r"(from.row), "r"(from.plane), "r"(shared_address(barrier))
      : "memory");
}

// The same, in both blocks of a cluster of two.
KILN_DEVICE void tma_load_multicast(char* to, const TensorMap& map, Corner from, u64* barrier) {
  constexpr u16 kBothBlocks = 3;
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(from.column), "r"(from.row), "r"(from.plane), "r"(shared_address(barrier)),
      "h"(kBothBlocks)
      : "memory");
}

// Each thread that has written part of a box calls this before the box is stored.
KILN_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KILN_DEVICE void tma_store(const TensorMap& map, Corner to, const char* from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(to.column), "r"(to.row), "r"(to.plane), "r"(shared_address(from))
      : "memory");
}

// Waits until all but the last few of this thread's boxes have left shared memory.
template <int LeftPending>
KILN_DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(LeftPending) : "memory");
}

}  // namespace kiln
