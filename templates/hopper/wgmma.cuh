// wgmma: four warps multiply 64 rows of A by N columns of B, over 32 bytes of K. B is in shared memory.
//
// Warp w holds rows 16w to 16w + 15 of the accumulators. Of each 8 columns, lane 4r + q holds 2q and 2q + 1:
// first in row r, and then in row r + 8.
#pragma once

#include "prelude/words.cuh"

namespace kiln {

// A group of wgmma lies between these two, and runs in the background.
KILN_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KILN_DEVICE void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int GroupsLeftPending>
KILN_DEVICE void wgmma_wait_group() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(GroupsLeftPending) : "memory");
}

// Keeps the compiler, which takes a wgmma's accumulators for ready at once, from reading them above this
// point.
template <int Count>
KILN_DEVICE void fence_accumulators(f32 (&accumulators)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(accumulators[i])::"memory");
}

// For integers, and for an A in registers, which must be complete before wgmma_fence.
template <class Integer, int Count>
KILN_DEVICE void fence_accumulators(Integer (&accumulators)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(accumulators[i])::"memory");
}

// An asm statement has to spell out each of its operands, in the text and again in the list.
// clang-format off
#define KILN_TEXT_8 "%0, %1, %2, %3"
#define KILN_TEXT_16 KILN_TEXT_8 ", %4, %5, %6, %7"
#define KILN_TEXT_32 KILN_TEXT_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define KILN_TEXT_64 KILN_TEXT_32 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define KILN_TEXT_80 KILN_TEXT_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define KILN_TEXT_128 KILN_TEXT_80 \
  ", %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define KILN_TEXT_176 KILN_TEXT_128 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87"
#define KILN_TEXT_192 KILN_TEXT_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define KILN_TEXT_256 KILN_TEXT_192 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define KILN_LIST_8(as, i) as(accumulators[i]), as(accumulators[(i) + 1]), as(accumulators[(i) + 2]), as(accumulators[(i) + 3])
#define KILN_LIST_16(as, i) KILN_LIST_8(as, i), KILN_LIST_8(as, (i) + 4)
#define KILN_LIST_32(as, i) KILN_LIST_16(as, i), KILN_LIST_16(as, (i) + 8)
#define KILN_LIST_64(as, i) KILN_LIST_32(as, i), KILN_LIST_32(as, (i) + 16)
#define KILN_LIST_80(as, i) KILN_LIST_64(as, i), KILN_LIST_16(as, (i) + 32)
#define KILN_LIST_128(as, i) KILN_LIST_64(as, i), KILN_LIST_64(as, (i) + 32)
#define KILN_LIST_176(as, i) KILN_LIST_128(as, i), KILN_LIST_32(as, (i) + 64), KILN_LIST_16(as, (i) + 80)
#define KILN_LIST_192(as, i) KILN_LIST_128(as, i), KILN_LIST_64(as, (i) + 64)
#define KILN_LIST_256(as, i) KILN_LIST_128(as, i), KILN_LIST_128(as, (i) + 64)

#define KILN_WGMMA(n, k_and_types, as, operands, condition, rest, ...)                               \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, " condition ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
               k_and_types " {" KILN_TEXT_##n "}, " operands ", p" rest "; }"                          \
               : KILN_LIST_##n(as, 0) : __VA_ARGS__)

// Takes the numbers of the operands that follow the accumulators, and then those operands.
#define KILN_WGMMA_OF_WIDTH(n, operands, condition, transposes, ...)                                                               \
  if constexpr (2 * Count == (n)) {                                                                                                \
    using X = typename A::Element;                                                                                                 \
    constexpr bool kAlike = is_same<X, typename B::Element>;                                                                       \
    if constexpr (is_same<X, f16>) KILN_WGMMA(n, "k16.f32.f16.f16", "+f", operands, condition, ", 1, 1" transposes, __VA_ARGS__);    \
    if constexpr (is_same<X, bf16>) KILN_WGMMA(n, "k16.f32.bf16.bf16", "+f", operands, condition, ", 1, 1" transposes, __VA_ARGS__); \
    if constexpr (is_same<X, f32>) KILN_WGMMA(n, "k8.f32.tf32.tf32", "+f", operands, condition, ", 1, 1", __VA_ARGS__);              \
    if constexpr (is_same<X, f8e4m3> && kAlike) KILN_WGMMA(n, "k32.f32.e4m3.e4m3", "+f", operands, condition, ", 1, 1", __VA_ARGS__);  \
    if constexpr (is_same<X, f8e4m3> && !kAlike) KILN_WGMMA(n, "k32.f32.e4m3.e5m2", "+f", operands, condition, ", 1, 1", __VA_ARGS__); \
    if constexpr (is_same<X, f8e5m2> && kAlike) KILN_WGMMA(n, "k32.f32.e5m2.e5m2", "+f", operands, condition, ", 1, 1", __VA_ARGS__);  \
    if constexpr (is_same<X, f8e5m2> && !kAlike) KILN_WGMMA(n, "k32.f32.e5m2.e4m3", "+f", operands, condition, ", 1, 1", __VA_ARGS__); \
    if constexpr (is_same<X, i8>) KILN_WGMMA(n, "k32.s32.s8.s8", "+r", operands, condition, "", __VA_ARGS__);                        \
  }

#define KILN_A_IN_SHARED "l"(a), "l"(b), "r"(u32(adds)), "n"(int(!A::kKMajor)), "n"(int(!B::kKMajor))
#define KILN_A_IN_REGISTERS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(u32(adds)), "n"(int(!B::kKMajor))
// clang-format on

// Starts to put the product in `accumulators`, or to add it to them. `a` and `b` are descriptors of operands
// with the layouts A and B. Only halves may lie other than K-major, and only fp8 may mix.
template <class A, class B, class Accumulator, int Count>
KILN_DEVICE void wgmma(Accumulator (&accumulators)[Count], u64 a, u64 b, bool adds) {
  KILN_WGMMA_OF_WIDTH(8, "%4, %5", "%6", ", %7, %8", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(16, "%8, %9", "%10", ", %11, %12", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(32, "%16, %17", "%18", ", %19, %20", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(64, "%32, %33", "%34", ", %35, %36", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(80, "%40, %41", "%42", ", %43, %44", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(128, "%64, %65", "%66", ", %67, %68", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(176, "%88, %89", "%90", ", %91, %92", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(192, "%96, %97", "%98", ", %99, %100", KILN_A_IN_SHARED)
  KILN_WGMMA_OF_WIDTH(256, "%128, %129", "%130", ", %131, %132", KILN_A_IN_SHARED)
}

// The same with A in registers, laid out as for mma_sync. They must keep their values until the wait.
template <class A, class B, class Accumulator, int Count>
KILN_DEVICE void wgmma(Accumulator (&accumulators)[Count], const u32 (&a)[4], u64 b, bool adds) {
  KILN_WGMMA_OF_WIDTH(8, "{%4, %5, %6, %7}, %8", "%9", ", %10", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(16, "{%8, %9, %10, %11}, %12", "%13", ", %14", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(32, "{%16, %17, %18, %19}, %20", "%21", ", %22", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(64, "{%32, %33, %34, %35}, %36", "%37", ", %38", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(128, "{%64, %65, %66, %67}, %68", "%69", ", %70", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(192, "{%96, %97, %98, %99}, %100", "%101", ", %102", KILN_A_IN_REGISTERS)
  KILN_WGMMA_OF_WIDTH(256, "{%128, %129, %130, %131}, %132", "%133", ", %134", KILN_A_IN_REGISTERS)
}

}  // namespace kiln
