// templates/hopper/wgmma.cuh for the host.
#pragma once

#include "prelude/hardware.cuh"

namespace kiln {

inline void wgmma_fence() { kiln_machine->wgmma_fence(); }
inline void wgmma_commit_group() { kiln_machine->wgmma_commit_group(); }

template <int GroupsLeftPending>
void wgmma_wait_group() {
  kiln_machine->wgmma_wait_group(GroupsLeftPending);
}

template <class Accumulator, int Count>
void fence_accumulators(Accumulator (& /*accumulators*/)[Count]) {}

template <class T>
constexpr emulator::Element kWgmmaElement = is_same<T, f16>      ? emulator::Element::f16
                                            : is_same<T, bf16>   ? emulator::Element::bf16
                                            : is_same<T, f32>    ? emulator::Element::tf32
                                            : is_same<T, i8>     ? emulator::Element::i8
                                            : is_same<T, f8e4m3> ? emulator::Element::e4m3
                                                                 : emulator::Element::e5m2;

template <class A, class B, class Accumulator, int Count>
void wgmma(Accumulator (&accumulators)[Count], u64 a, u64 b, bool adds, const u32* a_registers = nullptr) {
  kiln_machine->wgmma({reinterpret_cast<f32*>(accumulators), 2 * Count, kWgmmaElement<typename A::Element>,
                       kWgmmaElement<typename B::Element>, A::kKMajor, B::kKMajor, adds, a, b, a_registers});
}

template <class A, class B, class Accumulator, int Count>
void wgmma(Accumulator (&accumulators)[Count], const u32 (&a)[4], u64 b, bool adds) {
  wgmma<A, B>(accumulators, u64(0), b, adds, a);
}

}  // namespace kiln
