// A matrix product on the tensor cores of sm_80 and later, for f16, bf16 and tf32, summed in f32.
//
// Two pipelines hide latency in the mainloop. Copies from global memory run kStages - 1 stages ahead of the
// arithmetic, and fragments are loaded from shared memory one slice of K ahead of it.
#pragma once

#include "gemm/mma_operand.cuh"

namespace kiln {

template <class Config>
struct GemmMma {
  using Element = typename Config::Element;
  using Tile = typename Product<Config>::Tile;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kStages = Config::kStages;
  static constexpr int kWarpM = Config::kTileM / Config::kWarpsM;
  static constexpr int kWarpN = Config::kTileN / Config::kWarpsN;

  using A = MmaOperand<Element, Side::a, Config::kTileM, kThreads, Config::kKMajorA, Config::kAlignedA>;
  using B = MmaOperand<Element, Side::b, Config::kTileN, kThreads, Config::kKMajorB, Config::kAlignedB>;
  using Accumulators = f32[kWarpM / 16][kWarpN / 8][4];
  static constexpr int kStageBytes = A::kStageBytes + B::kStageBytes;

  StridedProduct<Config> product;

  struct Fragments {
    u32 a[kWarpM / 16][4];
    u32 b[kWarpN / 16][4];

    KILN_DEVICE void load(const A& from_a, const B& from_b, const char* stage, int slice) {
#pragma unroll
      for (int i = 0; i < kWarpM / 16; ++i) from_a.load_fragment(a[i], stage, 16 * i, slice);
#pragma unroll
      for (int j = 0; j < kWarpN / 16; ++j) from_b.load_fragment(b[j], stage + A::kStageBytes, 16 * j, slice);
    }

    KILN_DEVICE void multiply_into(Accumulators& accumulators) const {
#pragma unroll
      for (int i = 0; i < kWarpM / 16; ++i) {
#pragma unroll
        for (int j = 0; j < kWarpN / 8; ++j) {
          mma_sync<Element>(accumulators[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  };

  KILN_DEVICE static int warp_row() { return thread_index() / 32 / Config::kWarpsN * kWarpM; }
  KILN_DEVICE static int warp_column() { return thread_index() / 32 % Config::kWarpsN * kWarpN; }

  KILN_DEVICE void run() const {
    if (!product.has_tile()) return;
    const Tile tile = product.this_tile();
    Accumulators accumulators = {};
    pdl_wait();
    accumulate(tile, accumulators);
    write(tile, accumulators);
  }

  KILN_DEVICE void accumulate(const Tile& tile, Accumulators& accumulators) const {
    char* const stages = dynamic_shared_memory();
    A a(product.panel_of_a(tile), warp_row());
    B b(product.panel_of_b(tile), warp_column());
#pragma unroll 1
    for (int stage = 0; stage < (kStages - 1) * kStageBytes; stage += kStageBytes) {
      a.fetch_next(stages + stage);
      b.fetch_next(stages + stage + A::kStageBytes);
      cp_async_commit_group();
    }
    cp_async_wait_group<kStages - 2>();
    sync_block();

    int reading = 0;
    int filling = (kStages - 1) * kStageBytes;
    Fragments fragments[2];
    fragments[0].load(a, b, stages, 0);
#pragma unroll 1
    for (i64 bytes_left = product.k_count() * sizeof(Element); bytes_left > 0; bytes_left -= kBlockKBytes) {
#pragma unroll
      for (int slice = 0; slice < kSlicesPerStage; ++slice) {
        if (slice == kSlicesPerStage - 1) {
          // One barrier does two jobs: the next stage has arrived, and no warp will read this one again.
          cp_async_wait_group<kStages - 2>();
          sync_block();
          filling = reading;
          reading = reading == (kStages - 1) * kStageBytes ? 0 : reading + kStageBytes;
        }
        fragments[(slice + 1) % 2].load(a, b, stages + reading, (slice + 1) % kSlicesPerStage);
        if (slice == 0) a.fetch_next(stages + filling);
        if (slice == 1) {
          b.fetch_next(stages + filling + A::kStageBytes);
          cp_async_commit_group();
        }
        fragments[slice % 2].multiply_into(accumulators);
      }
    }
    cp_async_wait_group<0>();
    sync_block();
  }

  // A thread's accumulators are scattered in pairs. Passing them through the idle stages makes the stores
  // wide, and leaves one copy of the epilogue in the code.
  KILN_DEVICE void write(const Tile& tile, const Accumulators& accumulators) const {
    constexpr int kPitch = Config::kStagingPitch;
    f32* const staging = reinterpret_cast<f32*>(dynamic_shared_memory());
    const int lane = thread_index() % 32;
    f32* const corner = staging + (warp_row() + lane / 4) * kPitch + warp_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < kWarpM / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kWarpN / 8; ++j) {
        *reinterpret_cast<Word<8>*>(corner + 8 * i * kPitch + 8 * j) =
            bits_as<Word<8>>(accumulators[i / 2][j], i % 2);
      }
    }
    sync_block();

    constexpr int kWidth = Config::kWidth;
    constexpr int kChunksPerRow = Config::kTileN / kWidth;
#pragma unroll 2
    for (int chunk = thread_index(); chunk < Config::kTileM * kChunksPerRow; chunk += kThreads) {
      const int row = chunk / kChunksPerRow;
      const int column = chunk % kChunksPerRow * kWidth;
      const auto word = *reinterpret_cast<const Word<4 * kWidth>*>(staging + row * kPitch + column);
      f32 results[kWidth];
      memcpy(results, &word, sizeof(results));
      product.store(tile, row, column, results);
    }
  }
};

}  // namespace kiln
