// templates/prelude/hardware.cuh for the host, with the layouts that the PTX ISA gives.
#pragma once

#include "machine.cuh"
#include "prelude/words.cuh"

extern "C" {
__global__ const kiln::emulator::Machine* kiln_machine;
alignas(1024) __global__
    char kiln_shared_memory[kiln::emulator::kMostSharedBytes + kiln::emulator::kSharedGuardBytes];
}

namespace kiln {

inline int thread_index() { return kiln_machine->thread; }
inline int block_index() { return kiln_machine->block; }
inline void sync_block() { kiln_machine->barrier(0, 0, true); }
inline void sync_warp() { kiln_machine->exchange("a warp's barrier", {}); }
inline char* dynamic_shared_memory() { return kiln_shared_memory; }
inline u32 shared_address(const void* pointer) { return kiln_machine->shared_address(pointer); }
inline void pdl_wait(bool /*launches_dependents*/ = true) { kiln_machine->pdl_wait(); }
inline void pdl_launch_dependents() {}

template <class Loads>
void read_ahead(Loads loads) {
  kiln_machine->allow_reading_ahead(true);
  loads();
  kiln_machine->allow_reading_ahead(false);
}
inline void finish_computing(u32 /*value*/) {}
inline u32 opaque(u32 value) { return value; }
inline void fence_loads() {}
inline i64 computed_here(i64 value) { return value; }

inline u32 shuffle_xor(u32 value, int lane_mask) {
  return kiln_machine->exchange("a shuffle", {value})[thread_index() % 32 ^ lane_mask].words[0];
}

inline u32 ballot(bool is_set) {
  const emulator::Offer* lanes = kiln_machine->exchange("a vote", {is_set});
  u32 bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= lanes[lane].words[0] << lane;
  return bits;
}

inline int trailing_zeros(u32 bits) { return __builtin_ctz(bits); }
inline u32 count_bits(u32 bits) { return __builtin_popcount(bits); }

inline u32 lanes_with_same_byte(u32 byte) {
  const emulator::Offer* lanes = kiln_machine->exchange("a match", {byte});
  u32 bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= u32(lanes[lane].words[0] == byte) << lane;
  return bits;
}

inline u32 add_in_shared(u32& word, u32 amount) { return (word += amount) - amount; }

inline u32 compare_and_swap_in_shared(u32& word, u32 expected, u32 desired) {
  const u32 held = word;
  if (held == expected) word = desired;
  return held;
}

inline void add_in_global(u64* word, u64 amount) {
  kiln_machine->check_store(word, sizeof(*word));
  *word += amount;
}

template <int Bytes>
Word<Bytes> load_global(const void* from) {
  kiln_machine->check_global(from, Bytes);
  return *static_cast<const Word<Bytes>*>(from);
}

inline void prefetch_global(const void* from) { kiln_machine->check_prefetch(from); }

template <int Bytes>
void store_global(void* to, Word<Bytes> word) {
  kiln_machine->check_store(to, Bytes);
  *static_cast<Word<Bytes>*>(to) = word;
}

template <int Bytes>
void store_global_if(bool is_wanted, void* to, Word<Bytes> word) {
  if (is_wanted) store_global(to, word);
}

inline Word<16> load_volatile(const Word<16>* from) {
  kiln_machine->poll();
  return load_global<16>(from);
}

inline void store_volatile(Word<16>* to, Word<16> word) { store_global(to, word); }

inline f32 quick_exp2(f32 x) { return x < -126 ? 0 : __builtin_exp2f(x); }

inline u32 dot_bytes(u32 a, u32 b, u32 addend) {
  for (int i = 0; i < 4; ++i) addend += bits_as<u8>(a, i) * bits_as<u8>(b, i);
  return addend;
}

inline u32 dot_shorts_with_bytes(u32 a, u32 b) {
  return (a & 0xffff) * (b & 0xff) + (a >> 16) * (b >> 8 & 0xff);
}

inline u32 mask_and_flip(u32 x, u32 mask, u32 flips) { return (x & mask) ^ flips; }

inline u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 picked = 0;
  for (int i = 0; i < 4; ++i) picked |= u32(bits_as<u8>(Word<8>{low, high}, selector >> 4 * i & 7)) << 8 * i;
  return picked;
}

inline u32 multiply_high(u32 a, u32 b) { return u64(a) * b >> 32; }
inline u64 multiply_high(u64 a, u64 b) { return __uint128_t(a) * b >> 64; }

inline f32 f16_to_f32(u16 bits) {
  const u32 sign = u32(bits & 0x8000) << 16;
  const u32 shifted = u32(bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) return bits_as<f32>(sign | shifted | 0x7f800000);
  return bits_as<f32>(sign | bits_as<u32>(bits_as<f32>(shifted) * 0x1p112f));
}

inline u16 f32_to_f16(f32 value) {
  if (is_nan(value)) return 0x7fff;
  const u32 sign = bits_as<u32>(value) >> 16 & 0x8000;
  const f32 magnitude = fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  if (magnitude < 0x1p-14f) return sign | u32(rint(magnitude * 0x1p24f));
  const u32 rebiased = bits_as<u32>(magnitude * 0x1p-112f);
  return sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13;
}

inline u16 f32_to_bf16(f32 value) { return round_to_bf16(value); }
inline f32 e4m3_to_f32(u8 bits) { return f16_to_f32(e4m3_as_scaled_f16(bits)) * 256; }

inline u32 e4m3_pair_to_f16(u16 bits) {
  return f32_to_f16(e4m3_to_f32(u8(bits))) | u32(f32_to_f16(e4m3_to_f32(bits >> 8))) << 16;
}

template <class Half>
u32 pack_halves(f32 low, f32 high) {
  const auto round = is_same<Half, f16> ? f32_to_f16 : f32_to_bf16;
  return round(low) | u32(round(high)) << 16;
}

template <class Half>
f32 widen_half(u16 bits) {
  return is_same<Half, f16> ? f16_to_f32(bits) : bits_as<f32>(u32(bits) << 16);
}

// It rounds twice, which changes no sum that is exact in f32.
template <class Half>
u32 fma_halves(u32 x, u32 y, u32 z) {
  const auto half = [&](int shift) {
    return fma(widen_half<Half>(x >> shift), widen_half<Half>(y >> shift), widen_half<Half>(z >> shift));
  };
  return pack_halves<Half>(half(0), half(16));
}

template <class Fp8>
u8 f32_to_fp8(f32 value) {
  return round_to_fp8<Fp8>(value);
}

inline f32 quick_reciprocal(f32 value) { return 1 / value; }

inline u32 round_to_tf32(u32 bits) {
  return (bits & 0x7fffffff) >= 0x7f800000 ? bits : (bits + 0x1000) & ~0x1fffu;
}

inline void cp_async(void* to, const void* from, bool is_present) {
  kiln_machine->cp_async(to, from, is_present);
}
inline void cp_async_commit_group() { kiln_machine->cp_async_commit_group(); }

template <int GroupsLeftPending>
void cp_async_wait_group() {
  kiln_machine->cp_async_wait_group(GroupsLeftPending);
}

template <bool Transpose>
__attribute__((noinline)) void ldmatrix_x4(u32 (&to)[4], const void* row) {
  emulator::Offer offer;
  memcpy(&offer, row, 16);
  const emulator::Offer* rows = kiln_machine->exchange("ldmatrix", offer);
  const int group = thread_index() % 32 / 4;
  const int member = thread_index() % 4;
  for (int matrix = 0; matrix < 4; ++matrix, rows += 8) {
    to[matrix] = Transpose ? bits_as<u16>(rows[2 * member], group) |
                                 u32(bits_as<u16>(rows[2 * member + 1], group)) << 16
                           : rows[group].words[member];
  }
}

// Adds the products of the elements in two registers, in order.
template <class T, class Sum>
void add_products(Sum& sum, u32 a, u32 b) {
  if constexpr (is_same<T, i8>) {
    for (int i = 0; i < 4; ++i) sum += bits_as<i8>(a, i) * bits_as<i8>(b, i);
  } else if constexpr (is_same<T, f32>) {
    sum += bits_as<f32>(a & ~0x1fffu) * bits_as<f32>(b & ~0x1fffu);
  } else {
    for (int shift = 0; shift < 32; shift += 16) sum += widen_half<T>(a >> shift) * widen_half<T>(b >> shift);
  }
}

// Lanes 4g to 4g + 3 hold rows g and g + 8 of A, and column g of B. It rounds as the emulator's wgmma does,
// since batch invariance counts on the two to agree.
template <class T, class Accumulator>
__attribute__((noinline)) void mma_sync(Accumulator (&accumulators)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const emulator::Offer* lanes = kiln_machine->exchange("mma", {a[0], a[1], a[2], a[3], b0, b1});
  const int lane = thread_index() % 32;
  for (int i = 0; i < 4; ++i) {
    const emulator::Offer* row = lanes + lane / 4 * 4;
    const emulator::Offer* column = lanes + (lane % 4 * 2 + i % 2) * 4;
    if constexpr (is_same<T, f64>) {
      for (int k = 0; k < 4; ++k) {
        accumulators[i] = fma(bits_as<f64>(row[k], i / 2), bits_as<f64>(column[k], 2), accumulators[i]);
      }
    } else {
      typename Choose<is_same<T, i8>, u32, f32>::Type sum = 0;
      for (int k = 0; k < 8; ++k) {
        add_products<T>(sum, row[k % 4].words[i / 2 + k / 4 * 2], column[k % 4].words[4 + k / 4]);
      }
      accumulators[i] += sum;
    }
  }
}

inline void cluster_arrive() { kiln_machine->cluster_arrive(); }
inline void cluster_wait() { kiln_machine->cluster_wait(); }

inline void mbarrier_init(u64* barrier, u32 arrivals) { kiln_machine->mbarrier_init(barrier, arrivals); }
inline void mbarrier_arrive_expect_tx(u64* barrier, u32 bytes) {
  kiln_machine->mbarrier_arrive(barrier, bytes);
}
inline void mbarrier_wait_parity(u64* barrier, u32 parity) {
  kiln_machine->mbarrier_wait_parity(barrier, parity);
}
inline void st_async(int rank, u32* to, u32 word, u64* barrier) {
  kiln_machine->st_async(rank, to, word, barrier);
}

}  // namespace kiln
