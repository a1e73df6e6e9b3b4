// gemm_mma with a packed B: its stages hold codes, which are decoded as they are loaded into fragments.
#pragma once

#include "gemm/entry_table.cuh"
#include "gemm/gemm_mma.cuh"

namespace kiln {

// It takes the place of an MmaOperand. A stage has the codes of each row, and then what their groups share.
template <class Config>
class PackedOperand {
  static constexpr int kRows = Config::kTileN / Config::kPartsOfB;
  static constexpr int kBlockK = kBlockKBytes / 2;
  static constexpr int kChunksPerRow = kBlockK * Config::kBits / 8 / 16;
  static constexpr int kPitch = (kChunksPerRow | 1) * 16;  // It puts 8 rows into different banks.
  using Values = SharedValues<Config, kRows, kBlockK>;
  static constexpr int kValuesPerThread = (Values::kCount + Config::kThreads - 1) / Config::kThreads;

 public:
  static constexpr int kStageBytes = (kRows * kPitch + Values::kBytes + 127) / 128 * 128;

  // A code of 0 might decode to NaN.
  static constexpr bool kIsZeroBeyondK = false;

  // Where a part of a tile starts.
  struct Origin {
    int matrix;
    i64 row;  // Among those of all planes.
    i64 k;
  };

  KILN_DEVICE PackedOperand(const Decoder<Config>& decoder, const EntryTable<Config>& table,
                            const Panel<typename Config::Code>& codes, Origin origin, int warp_first_row)
      : decoder_(decoder),
        table_(table),
        codes_(codes),
        origin_(origin),
        own_row_(warp_first_row + thread_index() % 32 / 4) {}

  // Shared values wait in registers until the next call, so that nothing waits for their loads. That is in
  // time if there are three stages or more.
  KILN_DEVICE void fetch_next(char* stage) {
#pragma unroll
    for (u32 chunk = thread_index(); chunk < kRows * kChunksPerRow; chunk += Config::kThreads) {
      const int row = int(chunk / kChunksPerRow);
      const int byte = int(chunk % kChunksPerRow) * 16;
      cp_async(stage + row * kPitch + byte, codes_.data + row * codes_.mn_stride + byte,
               row < codes_.mn_count && byte * Decoder<Config>::kCodesPerByte < codes_.k_count);
    }
#pragma unroll
    for (int i = 0; i < kValuesPerThread; ++i) {
      const u32 number = thread_index() + i * Config::kThreads;
      if (number >= Values::kCount) break;
      const int row = int(number / Values::kRuns);
      const int run = int(number % Values::kRuns);
      if (last_stage_ != nullptr) {
        values_in(last_stage_).write(row, run, decoder_.shared_of(origin_.matrix, inputs_[i]));
      }
      inputs_[i] = decoder_.load_shared(origin_.matrix, origin_.row + minimum(row, codes_.mn_count - 1),
                                        origin_.k + run * Config::kRun);
    }
    last_stage_ = stage;
    origin_.k += kBlockK;
    codes_.data += kChunksPerRow * 16;
    codes_.k_count -= kBlockK;
  }

  KILN_DEVICE void load_fragment(u32 (&fragment)[4], char* stage, int first_row, int slice) const {
    constexpr int kOctets = EntryTable<Config>::kOctets;
    const auto shared = values_in(stage).read(own_row_ + first_row, 16 * slice);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int octet = 2 * slice + i % 2;
      const char* chunk = stage + (own_row_ + first_row + i / 2 * 8) * kPitch + octet / kOctets * 16;
      fragment[i] = table_.decode_octet(chunk, octet % kOctets, shared.rows[i / 2]);
    }
  }

 private:
  KILN_DEVICE static Values values_in(char* stage) { return {stage + kRows * kPitch}; }

  const Decoder<Config>& decoder_;
  const EntryTable<Config>& table_;
  Panel<typename Config::Code> codes_;  // What is left of it.
  Origin origin_;
  const int own_row_;
  char* last_stage_ = nullptr;
  typename Decoder<Config>::SharedInputs inputs_[kValuesPerThread > 0 ? kValuesPerThread : 1];
};

template <class Config>
struct GemmPackedMma {
  using Gemm = GemmMma<Config, PackedOperand<Config>>;

  StridedProduct<Config> product;
  Decoder<Config> decoder;
  Positions<i64, Config::kBatchRank> planes;

  KILN_DEVICE void run() const {
    if (!product.has_tile()) return;
    const auto tile = product.this_tile();
    pdl_wait();
    const EntryTable<Config> table(decoder, dynamic_shared_memory() + Config::kStages * Gemm::kStageBytes);
    table.template fill<Config::kThreads>();
    const i64 first_row = planes.template load<1>(tile.batch)[0] * product.n + tile.column;
    Gemm::compute_tile(product, tile, [&](int part, int warp_first_row) {
      auto codes = product.panel_of_b(tile, part);
      // A panel takes each of its K for an element.
      codes.data -= product.first_k(tile) - product.first_k(tile) / Decoder<Config>::kCodesPerByte;
      return PackedOperand<Config>(decoder, table, codes, {part, first_row, product.first_k(tile)},
                                   warp_first_row);
    });
  }
};

}  // namespace kiln
