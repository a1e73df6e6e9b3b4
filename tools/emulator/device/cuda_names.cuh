// The commonest names of CUDA C++ that Kiln's templates do without, for a user's source.
#pragma once

#include "cuda_math.cuh"
#include "prelude/hardware.cuh"

// NOLINTBEGIN: the names are NVIDIA's.
#define __host__
#define __constant__
#define __align__(bytes) __attribute__((aligned(bytes)))

using size_t = decltype(sizeof(0));
extern "C" int printf(const char* format, ...);

namespace kiln::emulator {

inline Extents place_of(unsigned number, Extents extents) {
  return {number % extents.x, number / extents.x % extents.y, number / extents.x / extents.y};
}

template <class T>
T from_lane(unsigned mask, T value, int lane) {
  Offer offer;
  memcpy(&offer, &value, sizeof(T));
  return bits_as<T>(kiln_machine->exchange_among(mask, "a shuffle", offer)[lane]);
}

inline int lane() { return thread_index() % 32; }

// What an `extern __shared__` array refers to.
struct DynamicShared {
  template <class Array>
  operator Array&() const {
    return *reinterpret_cast<Array*>(dynamic_shared_memory());
  }
};

// Threads take turns only at barriers and shuffles.
template <class T>
T replace(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

}  // namespace kiln::emulator

#define threadIdx kiln::emulator::place_of(kiln_machine->thread, kiln_machine->threads)
#define blockIdx kiln::emulator::place_of(kiln_machine->block, kiln_machine->blocks)
#define blockDim kiln_machine->threads
#define gridDim kiln_machine->blocks
constexpr int warpSize = 32;

inline void __syncthreads() { kiln::sync_block(); }
inline void __syncwarp(unsigned mask = ~0u) { kiln_machine->exchange_among(mask, "a warp's barrier", {}); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline unsigned __activemask() {
  const kiln::emulator::Extents threads = kiln_machine->threads;
  const unsigned lanes = threads.x * threads.y * threads.z - kiln_machine->thread / 32 * 32;
  return lanes < 32 ? (1u << lanes) - 1 : ~0u;
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  const kiln::emulator::Offer* lanes = kiln_machine->exchange_among(mask, "a vote", {predicate != 0});
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= (lanes[lane].words[0] & 1) << lane;
  return votes & mask;
}

inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

// A width cuts the warp into groups that each shuffle on their own.
template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return kiln::emulator::from_lane(mask, value, (kiln::emulator::lane() & -width) + (lane & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  const int lane = kiln::emulator::lane();
  return __shfl_sync(mask, value, (lane ^ lane_mask) <= (lane | (width - 1)) ? lane ^ lane_mask : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = kiln::emulator::lane();
  return __shfl_sync(mask, value, lane % width + distance < width ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = kiln::emulator::lane();
  return __shfl_sync(mask, value, lane % width >= distance ? lane - distance : lane);
}

#define KILN_ATOMIC(name, updated)                       \
  template <class T, class Value>                        \
  T name(T* address, Value given) {                      \
    const T old = *address;                              \
    const T value = given;                               \
    return kiln::emulator::replace(address, T(updated)); \
  }

KILN_ATOMIC(atomicAdd, old + value)
KILN_ATOMIC(atomicMax, old > value ? old : value)
KILN_ATOMIC(atomicMin, old < value ? old : value)
KILN_ATOMIC(atomicSub, old - value)
KILN_ATOMIC(atomicExch, value)
KILN_ATOMIC(atomicAnd, old& value)
KILN_ATOMIC(atomicOr, old | value)
KILN_ATOMIC(atomicXor, old ^ value)
KILN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
KILN_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T, class Expected, class Value>
T atomicCAS(T* address, Expected expected, Value value) {
  return kiln::emulator::replace(address, *address == T(expected) ? T(value) : *address);
}

#define KILN_VECTORS(name, T)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

KILN_VECTORS(char, signed char)
KILN_VECTORS(uchar, unsigned char)
KILN_VECTORS(short, short)
KILN_VECTORS(ushort, unsigned short)
KILN_VECTORS(int, int)
KILN_VECTORS(uint, unsigned)
KILN_VECTORS(float, float)
KILN_VECTORS(double, double)

#define KILN_EXTREME(name, of_reals, is_first)                      \
  inline float name(float x, float y) { return of_reals(x, y); }    \
  inline double name(double x, double y) { return of_reals(x, y); } \
  template <class X, class Y>                                       \
  auto name(X x, Y y) {                                             \
    return is_first ? x : y;                                        \
  }

KILN_EXTREME(max, fmax, x > y)
KILN_EXTREME(min, fmin, x < y)

template <class T>
T abs(T x) {
  return x <= 0 ? 0 - x : x;
}
// NOLINTEND
