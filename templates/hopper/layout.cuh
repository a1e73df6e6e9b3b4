// Where Hopper's matrix products keep things in shared memory.
#pragma once

#include "prelude/words.cuh"

namespace kiln {

// The rows of a box are 128 bytes long. TMA and wgmma XOR the number of each 16 bytes with that of the row.
constexpr int kRowBytes = 128;

KILN_DEVICE int swizzled(int row, int byte) { return row * kRowBytes + (byte ^ row % 8 * 16); }

// One operand's share of a stage: `ExtentMN` along M or N, by `BlockK`. If KMajor, a box's rows run
// along K, which is then 128 bytes. Otherwise they run along 64 of M or N, and each 64 have a box of their
// own.
template <class T, int ExtentMN, bool KMajor, int BlockK = kRowBytes / sizeof(T)>
struct StageLayout {
  using Element = T;
  static constexpr bool kKMajor = KMajor;
  static constexpr int kBlockK = BlockK;
  static constexpr int kBytes = ExtentMN * BlockK * sizeof(T);
  static constexpr int kBoxRows = KMajor ? ExtentMN : kBlockK;
  static constexpr int kBoxes = ExtentMN / kBoxRows;

  // A wgmma takes 32 bytes of K.
  static constexpr int kSlices = BlockK * sizeof(T) / 32;

  // The matrix descriptor of a slice of K from `mn` on, a multiple of 64, in the stage at `address`.
  KILN_DEVICE static u64 descriptor(u32 address, int mn, int slice) {
    constexpr u32 kNextBox = KMajor ? 0 : kBoxRows * kRowBytes;
    constexpr u32 kNextEightRows = 8 * kRowBytes;
    constexpr u32 kSwizzleOf128Bytes = 1;
    constexpr u32 kSliceBytes = (KMajor ? kRowBytes : kBoxRows * kRowBytes) / kSlices;
    // The fields count 16 bytes. In a cluster, an address has the block's rank above its 18 bits.
    const u32 low =
        (address % (1 << 18) / 16 | kNextBox / 16 << 16) + mn * (kRowBytes / 16) + slice * (kSliceBytes / 16);
    return u64(kNextEightRows / 16 | kSwizzleOf128Bytes << 30) << 32 | low;
  }
};

// A descriptor's low word counts 16 bytes.
KILN_DEVICE u64 displaced(u64 descriptor, int bytes) {
  return bits_as<u64>(Word<8>{u32(descriptor) + bytes / 16, u32(descriptor >> 32)});
}

// A warp's 16 rows by 64 columns of f32. They come in pairs from four rows at once, and leave along a row in
// chunks of up to 32 bytes. Neither has a bank conflict.
KILN_DEVICE int staged_accumulator(int row, int column) {
  return row * 64 + (column ^ row % 4 * 8 ^ column / 32 * 4);
}

}  // namespace kiln
