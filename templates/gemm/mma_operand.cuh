// One operand's way to the tensor cores: from global memory to a swizzled stage, and on to fragments.
#pragma once

#include "gemm/product.cuh"

namespace kiln {

constexpr int kBlockKBytes = 128;   // Of K: one cache line of a K-major operand.
constexpr int kSlicesPerStage = 4;  // An mma takes 32 bytes of K.

enum class Side { a, b };

// A stage keeps the operand's own orientation, since cp.async cannot transpose and ldmatrix can. Its rows
// run along K if KMajor, and else along M or N. If Aligned, they consist of whole, aligned 16-byte chunks;
// if not, elements are fetched one by one.
template <class T, Side Which, int ExtentMN, int Threads, bool KMajor, bool Aligned>
class MmaOperand {
  static constexpr int kBlockK = kBlockKBytes / sizeof(T);
  static constexpr int kSliceK = kBlockK / kSlicesPerStage;
  static constexpr int kPerChunk = 16 / sizeof(T);
  static constexpr int kRowLength = KMajor ? kBlockK : ExtentMN;
  static constexpr int kRowsPerPass = Threads / (kRowLength / kPerChunk);
  static constexpr int kPasses = (KMajor ? ExtentMN : kBlockK) / kRowsPerPass;
  // ldmatrix transposes only 16-bit elements, and gives a lane 4 bytes in a run.
  static constexpr bool kUsesLdmatrix = (KMajor && sizeof(T) < 8) || sizeof(T) == 2;

 public:
  static constexpr int kStageBytes = ExtentMN * kBlockKBytes;
  static constexpr bool kIsZeroBeyondK = true;

  KILN_DEVICE MmaOperand(const Panel<T>& panel, int warp_first_mn)
      : row_(thread_index() / (kRowLength / kPerChunk)),
        column_(thread_index() % (kRowLength / kPerChunk) * kPerChunk),
        row_stride_(KMajor ? panel.mn_stride : panel.k_stride),
        column_stride_(Aligned  ? 1
                       : KMajor ? panel.k_stride
                                : panel.mn_stride),
        next_(panel.data + row_ * row_stride_ + column_ * column_stride_),
        mn_count_(panel.mn_count),
        k_left_(panel.k_count),
        lane_offset_(offset_for_lane(warp_first_mn)) {}

  // Fetches the next stretch of K. Whatever lies beyond the operand becomes zero.
  KILN_DEVICE void fetch_next(char* stage) {
    const int k_count = int(maximum<i64>(minimum<i64>(k_left_, kBlockK), 0));
    const int rows_left = (KMajor ? mn_count_ : k_count) - row_;
    const int count = maximum(minimum((KMajor ? k_count : mn_count_) - column_, int(kPerChunk)), 0);
    const T* from = next_;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass, from += kRowsPerPass * row_stride_) {
      char* to = stage + displace(offset_of(row_, column_), offset_of(pass * kRowsPerPass, 0));
      fetch_chunk(to, from, pass * kRowsPerPass < rows_left ? count : 0);
    }
    next_ += kBlockK * (KMajor ? column_stride_ : row_stride_);
    k_left_ -= kBlockK;
  }

  // Loads 16 of M or N by one slice of K: for A one mma operand, for B two that are 8 columns wide.
  KILN_DEVICE void load_fragment(u32 (&fragment)[4], const char* stage, int first_mn, int slice) const {
    const int base = displace(lane_offset_, offset_at(first_mn, slice * kSliceK));
    if constexpr (kUsesLdmatrix) {
      ldmatrix_x4<!KMajor>(fragment, stage + base);
    } else if constexpr (sizeof(T) == 8) {
      const Word<8> elements[2] = {
          *reinterpret_cast<const Word<8>*>(stage + base),
          *reinterpret_cast<const Word<8>*>(stage + displace(base, offset_at(8, 0)))};
      memcpy(fragment, elements, sizeof(elements));
    } else {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        fragment[part] =
            *reinterpret_cast<const u32*>(stage + displace(base, offset_at(mn_of(part), k_of(part))));
      }
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (u32& bits : fragment) bits = round_to_tf32(bits);
    }
  }

 private:
  // Rows are a multiple of 128 bytes long, so a column would fall in one bank. XORing the 16-byte chunk's
  // number with the row's spreads the rows that a warp reads at once over all banks.
  KILN_DEVICE static int offset_of(int row, int column) {
    const int twist = kUsesLdmatrix ? row % 8 : row % 4 * 2;
    return (row * kRowLength + column) * int(sizeof(T)) ^ twist * 16;
  }

  KILN_DEVICE static int offset_at(int mn, int k) { return KMajor ? offset_of(mn, k) : offset_of(k, mn); }

  // The offset of the sum of two positions that share no bit. Only the twisted bits need an XOR, and
  // keeping the rest a sum lets it become the instruction's immediate.
  KILN_DEVICE static int displace(int offset, int by) { return (offset ^ (by & 0x70)) + (by & ~0x70); }

  // Where each of a fragment's four registers starts, in the order that mma wants them.
  KILN_DEVICE static int mn_of(int part) { return (Which == Side::a ? part % 2 : part / 2) * 8; }
  KILN_DEVICE static int k_of(int part) { return (Which == Side::a ? part / 2 : part % 2) * (kSliceK / 2); }

  KILN_DEVICE static int offset_for_lane(int first_mn) {
    const int lane = thread_index() % 32;
    if (!kUsesLdmatrix) return offset_at(first_mn + lane / 4, lane % 4);
    const int mn = first_mn + mn_of(lane / 8);
    return KMajor ? offset_at(mn + lane % 8, k_of(lane / 8)) : offset_at(mn, k_of(lane / 8) + lane % 8);
  }

  KILN_DEVICE void fetch_chunk(char* to, const T* from, int count) const {
    if constexpr (Aligned) {
      cp_async(to, from, count > 0);
    } else {
      Word<sizeof(T)> elements[kPerChunk] = {};
#pragma unroll
      for (int i = 0; i < kPerChunk; ++i) {
        if (i < count) elements[i] = load_global<sizeof(T)>(from + i * column_stride_);
      }
      *reinterpret_cast<Word<16>*>(to) = bits_as<Word<16>>(elements);
    }
  }

  // This thread's first chunk in a stage, and where it comes from.
  const int row_, column_;
  const i64 row_stride_, column_stride_;
  const T* next_;

  const int mn_count_;
  i64 k_left_;
  const int lane_offset_;
};

}  // namespace kiln
