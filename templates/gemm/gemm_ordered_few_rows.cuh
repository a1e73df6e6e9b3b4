// A product of few rows for batch invariance, which gives the bits of the other products: each mma.sync takes
// the next 16 of K. That chain sets the pace, so one warp runs it and does nothing else. Four others keep a
// ring of stages filled.
#pragma once

#include "gemm/few_rows.cuh"

namespace kiln {

template <class Config>
struct GemmOrderedFewRows {
  using Product = FewRows<Config>;
  using Place = typename Product::Place;
  static constexpr int kStages = Config::kStages;
  static constexpr int kStageK = Config::kStageK;
  static constexpr int kLanesPerRow = 8;
  static constexpr int kFirstProducer = Config::kThreads - 16 * kLanesPerRow;

  Product product;

  KILN_DEVICE char* row_in(int stage, int row) const {
    return product.prologue.end() + (16 * stage + row) * Config::kPitch;
  }

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    __shared__ Word<16> zeros;
    if (thread_index() == 0) zeros = {};
    Place ahead = Product::first_place();
    const auto fetch_next = [&](int stage) {
      if (thread_index() >= kFirstProducer && product.has(ahead)) fetch(stage, ahead);
      cp_async_commit_group();
      ahead = product.after(ahead, kStageK);
    };
    const auto start_fetching = [&] {
#pragma unroll 1
      for (int stage = 0; stage < kStages - 1; ++stage) fetch_next(stage);
    };
    if constexpr (Config::kReadsAhead) read_ahead(start_fetching);
    pdl_wait(/*launches_dependents=*/false);
    const auto held = product.prologue.load();
    auto inputs = product.load_inputs(Product::first_place());
    if constexpr (!Config::kReadsAhead) start_fetching();
    product.prologue.template stage<NaturalOrder>(held);

    f32 accumulators[4] = {};
    int stage = 0;
#pragma unroll 1
    for (Place place = Product::first_place(); product.has(place); stage = (stage + 1) % kStages) {
      // The barrier says that this stage has arrived, and that the one before it is free.
      cp_async_wait_group<kStages - 2>();
      sync_block();
      if (thread_index() < kWarpSize) multiply(accumulators, stage, place.k, &zeros);
      fetch_next((stage + kStages - 1) % kStages);
      if (!product.has(ahead)) pdl_launch_dependents();
      const Place next = product.after(place, kStageK);
      if (next.k == 0) {
        product.template finish_tile<1>(accumulators, place, inputs);
        inputs = product.load_inputs(next);
      }
      place = next;
    }
  }

  KILN_DEVICE void fetch(int stage, Place place) const {
    const int row = (thread_index() - kFirstProducer) / kLanesPerRow;
    const int own_k = thread_index() % kLanesPerRow * 8;
    const auto at = join(product.column_of(place, row), Coord<int, 1>{place.k + own_k});
    const auto* from = row < 8 ? product.b[0].address(at) : product.b[Product::kParts - 1].address(at);
#pragma unroll
    for (int k = 0; k < kStageK; k += 8 * kLanesPerRow) {
      cp_async(row_in(stage, row) + 2 * (own_k + k), from + k, place.k + own_k + k < product.k());
    }
  }

  KILN_DEVICE void multiply(f32 (&accumulators)[4], int stage, int first_k, const Word<16>* zeros) const {
    const int lane = thread_index();
    const char* const of_b = row_in(stage, lane % 16) + lane / 16 * 16;
    const int own_k = first_k + lane / 8 * 8;
    const Word<16>* const of_a = product.prologue.staged(lane % 8, own_k / 8);
#pragma unroll
    for (int k = 0; k < kStageK; k += 32) {
      u32 a[4];
      ldmatrix_x4<false>(a, own_k + k < product.k() ? of_a + k / 8 : zeros);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        u32 b[4];
        ldmatrix_x4<false>(b, of_b + 2 * (k + 16 * half));
        mma_sync<typename Config::Half>(accumulators, b, a[2 * half], a[2 * half + 1]);
      }
    }
  }
};

}  // namespace kiln
