// The commonest names of CUDA C++ that Kiln's templates do without, for a user's source.
#pragma once

#include "prelude/hardware.cuh"

// NOLINTBEGIN: the names are NVIDIA's.
#define __host__
#define __constant__

using size_t = decltype(sizeof(0));
extern "C" int printf(const char* format, ...);

namespace kiln::emulator {

inline Extents place_of(unsigned number, Extents extents) {
  return {number % extents.x, number / extents.x % extents.y, number / extents.x / extents.y};
}

template <class T>
T from_lane(T value, int lane) {
  Offer offer;
  memcpy(&offer, &value, sizeof(T));
  return bits_as<T>(kiln_machine->exchange(offer)[lane]);
}

inline int lane() { return thread_index() % 32; }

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
inline void __syncwarp(unsigned /*mask*/ = ~0u) { kiln_machine->exchange({}); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int lane) {
  return kiln::emulator::from_lane(value, lane & 31);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, kiln::emulator::lane() ^ lane_mask);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = kiln::emulator::lane();
  return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = kiln::emulator::lane();
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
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

#define KILN_OF_FLOATS(name)            \
  template <class... Operands>          \
  float name##f(Operands... operands) { \
    return name(float(operands)...);    \
  }

KILN_OF_FLOATS(ceil)
KILN_OF_FLOATS(cos)
KILN_OF_FLOATS(erf)
KILN_OF_FLOATS(exp)
KILN_OF_FLOATS(fabs)
KILN_OF_FLOATS(floor)
KILN_OF_FLOATS(fma)
KILN_OF_FLOATS(fmax)
KILN_OF_FLOATS(fmin)
KILN_OF_FLOATS(log)
KILN_OF_FLOATS(log1p)
KILN_OF_FLOATS(pow)
KILN_OF_FLOATS(rsqrt)
KILN_OF_FLOATS(sin)
KILN_OF_FLOATS(sqrt)
KILN_OF_FLOATS(tanh)
// NOLINTEND
