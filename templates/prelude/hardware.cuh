// The instructions that plain C++ cannot name, apart from those in hopper/. The emulator replaces
// each file of inline PTX, and no other.
#pragma once

#include "prelude/words.cuh"

namespace kiln {

KILN_DEVICE int thread_index() { return threadIdx.x; }
KILN_DEVICE int block_index() { return blockIdx.x; }
KILN_DEVICE void sync_block() { __syncthreads(); }
KILN_DEVICE void sync_warp() { __syncwarp(); }
KILN_DEVICE u32 shuffle_xor(u32 value, int lane_mask) { return __shfl_xor_sync(~0u, value, lane_mask); }
KILN_DEVICE u32 ballot(bool is_set) { return __ballot_sync(~0u, is_set); }
KILN_DEVICE int trailing_zeros(u32 bits) { return __ffs(int(bits)) - 1; }
KILN_DEVICE u32 count_bits(u32 bits) { return __popc(bits); }

// A vote for each bit takes a fixed time, where match.any takes longer for each value that the warp has.
KILN_DEVICE u32 lanes_with_same_byte(u32 byte) {
  u32 lanes = ~0u;
#pragma unroll
  for (int bit = 0; bit < 8; ++bit) {
    const bool is_set = (byte >> bit & 1) != 0;
    lanes &= ballot(is_set) ^ (is_set ? 0 : ~0u);
  }
  return lanes;
}

// These three are atomic. Those in shared memory return what the word held.
KILN_DEVICE u32 add_in_shared(u32& word, u32 amount) { return atomicAdd(&word, amount); }

KILN_DEVICE u32 compare_and_swap_in_shared(u32& word, u32 expected, u32 desired) {
  return atomicCAS(&word, expected, desired);
}

KILN_DEVICE void add_in_global(u64* word, u64 amount) {
  asm volatile("red.global.add.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(word)), "l"(amount) : "memory");
}

KILN_DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

KILN_DEVICE char* dynamic_shared_memory() {
  extern __shared__ __align__(128) char bytes[];
  return bytes;
}

// Once every block has called this or ended, the next kernel's blocks take whatever room is free on the SMs.
KILN_DEVICE void pdl_launch_dependents() {
#ifdef KILN_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// With programmatic dependent launch (PDL) a kernel starts while its predecessor still runs, so this comes
// before any global access. No pointer in a template is __restrict__: a read-only load could move above the
// wait.
KILN_DEVICE void pdl_wait(bool launches_dependents = true) {
#ifdef KILN_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  // No sooner, so that one waiting kernel at most takes up room.
  if (launches_dependents) pdl_launch_dependents();
}

// Marks loads of arguments that are declared constant, which alone may come before pdl_wait.
template <class Loads>
KILN_DEVICE void read_ahead(Loads loads) {
  loads();
}

// Costs nothing unless `value` is a most unlikely one, but makes the compiler have it ready by this point.
KILN_DEVICE void finish_computing(u32 value) {
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0x9e3779b9; @p pmevent 0; }" ::"r"(value) : "memory");
}

// The same value, of which the compiler then knows nothing.
KILN_DEVICE u32 opaque(u32 value) {
  asm("" : "+r"(value));
  return value;
}

// The same value, worked out here, and not afresh inside a branch that uses it.
KILN_DEVICE i64 computed_here(i64 value) {
  asm volatile("" : "+l"(value));
  return value;
}

// The compiler moves a load down to its first use, and ptxas moves it back up unless a branch lies between,
// as one does in each division. No load moves past this.
KILN_DEVICE void fence_loads() { asm volatile("" ::: "memory"); }

template <int Bytes>
KILN_DEVICE Word<Bytes> load_global(const void* from) {
  return *static_cast<const Word<Bytes>*>(from);
}

// Starts to bring a line into L2. All writes meet there, so this alone may come before the wait.
KILN_DEVICE void prefetch_global(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from)));
}

#define KILN_STORE_IF(type, values, ...)                                                   \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type " [%1], " values \
               "; }" ::"r"(u32(is_wanted)),                                                \
               "l"(__cvta_generic_to_global(to)), __VA_ARGS__                              \
               : "memory")

// Around a plain store the compiler would branch, and work out the address and the value afresh in there.
template <int Bytes>
KILN_DEVICE void store_global_if(bool is_wanted, void* to, Word<Bytes> word) {
  if constexpr (Bytes == 16) {
    KILN_STORE_IF("v4.b32", "{%2, %3, %4, %5}", "r"(word.parts[0]), "r"(word.parts[1]), "r"(word.parts[2]),
                  "r"(word.parts[3]));
  }
  if constexpr (Bytes == 8) KILN_STORE_IF("v2.b32", "{%2, %3}", "r"(word.parts[0]), "r"(word.parts[1]));
  if constexpr (Bytes == 4) KILN_STORE_IF("b32", "%2", "r"(word.parts[0]));
  if constexpr (Bytes == 2) KILN_STORE_IF("b16", "%2", "h"(word.part));
  if constexpr (Bytes == 1) KILN_STORE_IF("b8", "%2", "h"(u16(word.part)));
}

#undef KILN_STORE_IF

// Left to itself, the compiler may split a wide store into one for each part.
template <int Bytes>
KILN_DEVICE void store_global(void* to, Word<Bytes> word) {
  if constexpr (Bytes > 4) {
    store_global_if(true, to, word);
  } else {
    *static_cast<Word<Bytes>*>(to) = word;
  }
}

// For words that another block writes or reads meanwhile. Each 8-byte half moves as one.
KILN_DEVICE Word<16> load_volatile(const Word<16>* from) {
  u64 halves[2];
  asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
               : "=l"(halves[0]), "=l"(halves[1])
               : "l"(__cvta_generic_to_global(from))
               : "memory");
  return bits_as<Word<16>>(halves);
}

KILN_DEVICE void store_volatile(Word<16>* to, Word<16> word) {
  asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)),
               "l"(bits_as<u64>(word, 0)), "l"(bits_as<u64>(word, 1))
               : "memory");
}

// Within 2 ulp, but 0 where the result is subnormal.
KILN_DEVICE f32 quick_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// `addend` plus the four products of unsigned bytes.
KILN_DEVICE u32 dot_bytes(u32 a, u32 b, u32 addend) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(addend) : "r"(a), "r"(b));
  return addend;
}

// The two products of the 16-bit parts of `a` and the low bytes of `b`.
KILN_DEVICE u32 dot_shorts_with_bytes(u32 a, u32 b) {
  asm("dp2a.lo.u32.u32 %0, %0, %1, 0;" : "+r"(a) : "r"(b));
  return a;
}

// (x & mask) ^ flips. With two constants, the compiler would make it two instructions.
KILN_DEVICE u32 mask_and_flip(u32 x, u32 mask, u32 flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(flips));
  return x;
}

// Each nibble of `selector` picks one of the eight bytes.
KILN_DEVICE u32 permute_bytes(u32 low, u32 high, u32 selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
  return low;
}

KILN_DEVICE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
KILN_DEVICE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

KILN_DEVICE f32 f16_to_f32(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

KILN_DEVICE u16 f32_to_f16(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

KILN_DEVICE u16 f32_to_bf16(f32 value) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return round_to_bf16(value);
#endif
}

// PTX has had these conversions for sm_89 since CUDA 12.1.
#define KILN_HAS_FP8 (__CUDA_ARCH__ >= (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0 ? 900 : 890))

template <class Fp8>
KILN_DEVICE u8 f32_to_fp8(f32 value) {
#if KILN_HAS_FP8
  u16 pair;
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the asm.
  if constexpr (is_same<Fp8, f8e4m3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
  }
  return u8(pair);
#else
  return round_to_fp8<Fp8>(value);
#endif
}

KILN_DEVICE f32 e4m3_to_f32(u8 bits) {
#if KILN_HAS_FP8
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(bits)));
  return f16_to_f32(u16(pair));
#else
  return f16_to_f32(e4m3_as_scaled_f16(bits)) * 256;
#endif
}

KILN_DEVICE u32 e4m3_pair_to_f16(u16 bits) {
#if KILN_HAS_FP8
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bits));
  return pair;
#else
  return f32_to_f16(e4m3_to_f32(u8(bits))) | u32(f32_to_f16(e4m3_to_f32(bits >> 8))) << 16;
#endif
}

#undef KILN_HAS_FP8

// Within 1 ulp, in one instruction. Neither `value` nor the result may be subnormal.
KILN_DEVICE f32 quick_reciprocal(f32 value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// The bits of sqrt.rn, by the same step of Newton's method. That branches for the smallest operands, and so
// one element's root cannot overlap the next one's. Here they are scaled up.
KILN_DEVICE f32 square_root(f32 x) {
#ifdef KILN_FAST_MATH
  return sqrt(x);
#else
  const bool is_tiny = x < 0x1p-100f;
  const f32 scaled = is_tiny ? x * 0x1p64f : x;
  f32 inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(scaled));
  const f32 rough = scaled * inverse;
  const f32 root = fma(fma(-rough, rough, scaled), inverse * 0.5f, rough);
  // A zero and an infinity are their own roots.
  return is_nan(rough) && x >= 0 ? x : is_tiny ? root * 0x1p-32f : root;
#endif
}

#if __CUDA_ARCH__ >= 800

// These take the place of math.cuh's templates.
KILN_DEVICE f32 maximum(f32 x, f32 y) {
  f32 larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(x), "f"(y));
  return larger;
}

KILN_DEVICE f32 minimum(f32 x, f32 y) {
  f32 smaller;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(smaller) : "f"(x), "f"(y));
  return smaller;
}

// Rounds two values to f16 or bf16.
template <class Half>
KILN_DEVICE u32 pack_halves(f32 low, f32 high) {
  u32 pair;
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the asm.
  if constexpr (is_same<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// x * y + z for each of two halves, rounded once.
template <class Half>
KILN_DEVICE u32 fma_halves(u32 x, u32 y, u32 z) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the asm.
  if constexpr (is_same<Half, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(z) : "r"(x), "r"(y));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(z) : "r"(x), "r"(y));
  }
  return z;
}

// Starts to fill 16 bytes of shared memory: from global memory if `is_present`, and else with zeros.
KILN_DEVICE void cp_async(void* to, const void* from, bool is_present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(is_present ? 16 : 0)
               : "memory");
}

KILN_DEVICE void cp_async_commit_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int GroupsLeftPending>
KILN_DEVICE void cp_async_wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(GroupsLeftPending) : "memory");
}

// Loads four 8x8 matrices of 16-bit elements. Lane i names row i % 8 of matrix i / 8.
template <bool Transpose>
KILN_DEVICE void ldmatrix_x4(u32 (&to)[4], const void* row) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the asm.
  if constexpr (Transpose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

KILN_DEVICE u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

#define KILN_MMA(shape, type)                                                                               \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                                      \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
               : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// Adds the product of 16 rows of A and 8 columns of B, over 32 bytes of K, to a warp's 16x8 accumulators.
template <class T>
KILN_DEVICE void mma_sync(f32 (&accumulators)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (is_same<T, f16>) KILN_MMA("m16n8k16", "f16");
  if constexpr (is_same<T, bf16>) KILN_MMA("m16n8k16", "bf16");
  if constexpr (is_same<T, f32>) KILN_MMA("m16n8k8", "tf32");
}

#undef KILN_MMA

template <class T>
KILN_DEVICE void mma_sync(i32 (&accumulators)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(accumulators[0]), "+r"(accumulators[1]), "+r"(accumulators[2]), "+r"(accumulators[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Two registers hold an element. Lane 4r + q has element q of rows r and r + 8 of A, and of column r of B.
template <class T>
KILN_DEVICE void mma_sync(f64 (&accumulators)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const f64 b = bits_as<f64>(Word<8>{b0, b1});
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(accumulators[0]), "+d"(accumulators[1]), "+d"(accumulators[2]), "+d"(accumulators[3])
      : "d"(bits_as<f64>(a, 0)), "d"(bits_as<f64>(a, 1)), "d"(b));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(accumulators[2 * half]), "+d"(accumulators[2 * half + 1])
                 : "d"(bits_as<f64>(a, half)), "d"(b));
  }
#endif
}

#else

template <class Half>
KILN_DEVICE u32 pack_halves(f32 low, f32 high) {
  const auto round = [](f32 value) { return is_same<Half, f16> ? f32_to_f16(value) : f32_to_bf16(value); };
  return round(low) | u32(round(high)) << 16;
}

// It rounds twice, which changes no sum that is exact in f32.
template <class Half>
KILN_DEVICE u32 fma_halves(u32 x, u32 y, u32 z) {
  const auto widen = [](u32 bits) {
    return is_same<Half, f16> ? f16_to_f32(u16(bits)) : bits_as<f32>(bits << 16);
  };
  return pack_halves<Half>(fma(widen(x), widen(y), widen(z)),
                           fma(widen(x >> 16), widen(y >> 16), widen(z >> 16)));
}

#endif

// The rest needs sm_90, and only kernels that run in clusters call it.

// No block may send to another before both have passed this pair.
KILN_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
KILN_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// An mbarrier ends a phase when `arrivals` threads have come, and the bytes that they expect.
KILN_DEVICE void mbarrier_init(u64* barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(
                   shared_address(barrier)),
               "r"(arrivals)
               : "memory");
}

// Counts as an arrival.
KILN_DEVICE void mbarrier_arrive_expect_tx(u64* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

// Phases count from 0. On a new barrier, a wait for an odd one returns at once.
KILN_DEVICE void mbarrier_wait_parity(u64* barrier, u32 parity) {
  // NOLINTNEXTLINE(bugprone-infinite-loop): the asm sets it.
  for (u32 has_ended = 0; has_ended == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(has_ended)
        : "r"(shared_address(barrier)), "r"(parity)
        : "memory");
  }
}

// The address, in the cluster's block `rank`, of the place that `own` names in this one.
KILN_DEVICE u32 mapa_address(int rank, const void* own) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}

// Writes to the cluster's block `rank`, and counts the bytes at its barrier.
KILN_DEVICE void st_async(int rank, u32* to, u32 word, u64* barrier) {
  asm volatile(
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0  // It lacks st.async.
      "st.shared::cluster.b32 [%0], %1; fence.acq_rel.cluster; "
      "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%2], 4;"
#else
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
#endif
      ::"r"(mapa_address(rank, to)),
      "r"(word), "r"(mapa_address(rank, barrier))
      : "memory");
}

}  // namespace kiln
