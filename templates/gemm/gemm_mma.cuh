// A matrix product on the tensor cores of sm_80 and later, for f16, bf16 and tf32, summed in f32; for i8,
// summed in i32; and for f64.
//
// Two pipelines hide latency in the mainloop. Copies from global memory run kStages - 1 stages ahead of the
// arithmetic, and fragments are loaded from shared memory one slice of K ahead of it.
#pragma once

#include "gemm/mma_operand.cuh"
#include "gemm/strip.cuh"

namespace kiln {

// B is each part of the second operand.
template <class Config,
          class B = MmaOperand<typename Config::ElementA, Side::b, Config::kTileN / Config::kPartsOfB,
                               Config::kThreads, Config::kKMajorB, Config::kAlignedB>>
struct GemmMma {
  using Element = typename Config::ElementA;
  using Accumulator = typename Config::Accumulator;
  using Tile = typename Product<Config>::Tile;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kStages = Config::kStages;
  static constexpr int kWarpM = Config::kTileM / Config::kWarpsM;
  static constexpr int kWarpN = Config::kTileN / Config::kWarpsN;
  static constexpr int kParts = Config::kPartsOfB;
  static constexpr int kColumns = Config::kTileN / kParts;  // Of each part, whose warps lie side by side.

  using A = MmaOperand<Element, Side::a, Config::kTileM, kThreads, Config::kKMajorA, Config::kAlignedA>;
  using Accumulators = Accumulator[kWarpM / 16][kWarpN / 8][4];
  static constexpr int kStageBytes = A::kStageBytes + kParts * B::kStageBytes;

  StridedProduct<Config> product;

  struct Fragments {
    u32 a[kWarpM / 16][4];
    u32 b[kWarpN / 16][4];

    KILN_DEVICE void load(const A& from_a, const B& from_b, char* stage, int slice) {
#pragma unroll
      for (int i = 0; i < kWarpM / 16; ++i) from_a.load_fragment(a[i], stage, 16 * i, slice);
#pragma unroll
      for (int j = 0; j < kWarpN / 16; ++j) {
        from_b.load_fragment(b[j], stage + start_of(kParts > 1 ? warp_column() / kColumns : 0), 16 * j,
                             slice);
      }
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

  // Of a part of B, within a stage.
  KILN_DEVICE static int start_of(int part) { return A::kStageBytes + part * B::kStageBytes; }

  KILN_DEVICE void run() const {
    if (!product.has_tile()) return;
    const Tile tile = product.this_tile();
    pdl_wait();
    compute_tile(product, tile, [&](int part, int warp_first_mn) {
      return B(product.panel_of_b(tile, part), warp_first_mn);
    });
  }

  template <class MakeB>
  KILN_DEVICE static void compute_tile(const StridedProduct<Config>& product, const Tile& tile,
                                       MakeB make_b) {
    Accumulators accumulators = {};
    accumulate(product, tile, make_b, accumulators);
    if constexpr (Config::kReducesRows) {
      static_assert(kWarpN == kStripWidth);
#pragma unroll
      for (int i = 0; i < kWarpM / 16; ++i) {
        reduce_strip(product, tile, warp_row() + 16 * i, warp_column(),
                     bits_as<Strip<Accumulator>>(accumulators[i]));
      }
    } else {
      write(product, tile, accumulators);
    }
  }

  template <class MakeB>
  KILN_DEVICE static void accumulate(const StridedProduct<Config>& product, const Tile& tile, MakeB make_b,
                                     Accumulators& accumulators) {
    char* const stages = dynamic_shared_memory();
    A a(product.panel_of_a(tile), warp_row());
    B b = make_b(0, kParts > 1 ? warp_column() % kColumns : warp_column());
    B second_b = make_b(kParts - 1, 0);
    auto scales = product.template thread_scales<kWarpM / 8, kWarpN, kBlockKBytes / sizeof(Element)>(
        tile, [](int i) { return warp_row() + 16 * i; }, warp_column(), 0);
    const auto fetch_b = [&](char* stage) {
      b.fetch_next(stage + start_of(0));
      if constexpr (kParts > 1) second_b.fetch_next(stage + start_of(1));
      cp_async_commit_group();
    };
#pragma unroll 1
    for (int stage = 0; stage < (kStages - 1) * kStageBytes; stage += kStageBytes) {
      a.fetch_next(stages + stage);
      fetch_b(stages + stage);
    }
    cp_async_wait_group<kStages - 2>();
    sync_block();

    int reading = 0;
    int filling = (kStages - 1) * kStageBytes;
    Fragments fragments[2];
    fragments[0].load(a, b, stages, 0);
#pragma unroll 1
    for (i64 bytes_left = product.k_count() * sizeof(Element); bytes_left > 0; bytes_left -= kBlockKBytes) {
      // With scales, a K block has sums of its own.
      const auto factors = scales.next();
      Accumulators partial = {};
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
        if (slice == 1) fetch_b(stages + filling);
        if (B::kIsZeroBeyondK || slice * (kBlockKBytes / kSlicesPerStage) < bytes_left) {
          fragments[slice % 2].multiply_into(Config::kIsScaled ? partial : accumulators);
        }
      }
      if constexpr (Config::kIsScaled) promote(accumulators, partial, factors);
    }
    cp_async_wait_group<0>();
    sync_block();
  }

  template <class Factors>
  KILN_DEVICE static void promote(Accumulators& accumulators, const Accumulators& partial,
                                  const Factors& factors) {
#pragma unroll
    for (int i = 0; i < kWarpM / 16; ++i) {
#pragma unroll
      for (int j = 0; j < kWarpN / 2; ++j) {
        Accumulator& total = accumulators[i][j / 4][j % 4];
        total = fma(partial[i][j / 4][j % 4], factors.of(2 * i, j), total);
      }
    }
  }

  // A thread's accumulators are scattered in pairs. Passing them through the idle stages makes the stores
  // wide, and leaves one copy of the epilogue in the code.
  KILN_DEVICE static void write(const StridedProduct<Config>& product, const Tile& tile,
                                const Accumulators& accumulators) {
    constexpr int kPitch = Config::kStagingPitch;
    using Two = Word<2 * sizeof(Accumulator)>;
    auto* const staging = reinterpret_cast<Accumulator*>(dynamic_shared_memory());
    const int lane = thread_index() % 32;
    Accumulator* const corner = staging + (warp_row() + lane / 4) * kPitch + warp_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < kWarpM / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kWarpN / 8; ++j) {
        *reinterpret_cast<Two*>(corner + 8 * i * kPitch + 8 * j) =
            bits_as<Two>(accumulators[i / 2][j], i % 2);
      }
    }
    sync_block();

    constexpr int kWidth = Config::kWidth;
    constexpr int kChunksPerRow = kColumns / kWidth;
#pragma unroll 2
    for (int chunk = thread_index(); chunk < Config::kTileM * kChunksPerRow; chunk += kThreads) {
      const int row = chunk / kChunksPerRow;
      const int column = chunk % kChunksPerRow * kWidth;
      typename StridedProduct<Config>::Results results;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const auto word = *reinterpret_cast<const Word<sizeof(results.parts[0])>*>(staging + row * kPitch +
                                                                                   part * kColumns + column);
        memcpy(results.parts[part], &word, sizeof(word));
      }
      product.store(tile, row, column, results);
    }
  }
};

}  // namespace kiln
