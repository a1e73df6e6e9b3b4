// What else NVRTC knows without being told, so that clang-tidy can read the templates as a GPU gets them.
#pragma once

#include "emulator/device/builtins.cuh"

#undef __shared__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __CUDA_ARCH__ 900

struct Along {
  unsigned x;
};
extern const Along threadIdx, blockIdx, gridDim;

// NOLINTBEGIN(readability-identifier-naming)
unsigned __shfl_sync(unsigned lanes, unsigned value, int lane);
unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int distance);
unsigned __ballot_sync(unsigned lanes, int is_set);
int __ffs(int bits);
int __popc(unsigned bits);
unsigned atomicAdd(unsigned* counter, unsigned amount);
unsigned atomicCAS(unsigned* word, unsigned expected, unsigned desired);
void __syncwarp();
unsigned long __cvta_generic_to_global(const void* pointer);
unsigned long __cvta_generic_to_shared(const void* pointer);
unsigned __umulhi(unsigned a, unsigned b);
unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
float __uint_as_float(unsigned bits);
// NOLINTEND(readability-identifier-naming)
