// A tile of Q, K or V on its way to mma.sync: from rows anywhere in global memory to swizzled boxes in shared
// memory, and on to fragments.
#pragma once

#include "hopper/layout.cuh"
#include "prelude/block_reduce.cuh"

namespace kiln {

template <class T>
struct RowSource {
  const T* address;
  bool exists;  // If not, the row is zeros, and its address is never read.
};

// It has `Rows` rows of `Columns` elements. Each 128 bytes of them are a box, and the last is filled up with
// zeros.
template <class T, int Rows, int Columns, int Threads>
struct MmaTile {
  static constexpr int kUsedBytes = Columns * sizeof(T);
  static constexpr int kBoxes = (kUsedBytes + kRowBytes - 1) / kRowBytes;
  static constexpr int kBytes = kBoxes * Rows * kRowBytes;
  static constexpr int kSteps = (kUsedBytes + 31) / 32;  // A fragment is 16 rows by 32 bytes.

  char* start;

  // `find` gives the RowSource of a row.
  template <class Find>
  KILN_DEVICE void fetch(Find find) const {
    constexpr int kLanesPerRow = kRowBytes / 16;
    constexpr int kRowsPerPass = Threads / kLanesPerRow;
    const int own_row = thread_index() / kLanesPerRow;
    const int own_byte = thread_index() % kLanesPerRow * 16;
    RowSource<T> rows[Rows / kRowsPerPass];
#pragma unroll
    for (int pass = 0; pass < Rows / kRowsPerPass; ++pass) rows[pass] = find(pass * kRowsPerPass + own_row);
#pragma unroll
    for (int pass = 0; pass < Rows / kRowsPerPass; ++pass) {
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        const int byte = box * kRowBytes + own_byte;
        const int first_row = pass * kRowsPerPass;
        cp_async(start + (box * Rows + first_row / 8 * 8) * kRowBytes +
                     swizzled(first_row % 8 + own_row, own_byte),
                 rows[pass].address + byte / sizeof(T),
                 rows[pass].exists && ((box + 1) * kRowBytes <= kUsedBytes || byte < kUsedBytes));
      }
    }
  }

  KILN_DEVICE static void prefetch_row(const T* row) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) prefetch_global(row + box * (kRowBytes / sizeof(T)));
  }

  // `first_row` is a multiple of 8, and `own_byte` lies within a step.
  KILN_DEVICE const char* address(int first_row, int step, int own_row, int own_byte) const {
    return start + (step / 4 * Rows + first_row) * kRowBytes + (swizzled(own_row, own_byte) ^ step % 4 * 32);
  }

  // Four matrices of 8 rows by 16 bytes. If RowsFirst, the second lies below the first, and else beside it.
  template <bool RowsFirst, bool Transpose>
  KILN_DEVICE void load(u32 (&fragment)[4], int first_row, int step) const {
    const int lane = thread_index() % kWarpSize;
    const int below = RowsFirst ? lane / 8 % 2 : lane / 16;
    const int beside = RowsFirst ? lane / 16 : lane / 8 % 2;
    ldmatrix_x4<Transpose>(fragment, address(first_row, step, below * 8 + lane % 8, beside * 16));
  }
};

// Bytes `first` and `second` of a word of fp8, as two halves. Either kind of half holds every fp8 exactly.
template <class Half, class Fp8>
KILN_DEVICE u32 widen_bytes(u32 word, int first, int second) {
  const u32 low = word >> 8 * first & 0xff;
  const u32 high = word >> 8 * second & 0xff;
  const u32 pair = is_same<Fp8, f8e4m3> ? e4m3_pair_to_f16(u16(low | high << 8)) : low << 8 | high << 24;
  return is_same<Half, f16> ? pair : pack_halves<Half>(f16_to_f32(u16(pair)), f16_to_f32(u16(pair >> 16)));
}

}  // namespace kiln
