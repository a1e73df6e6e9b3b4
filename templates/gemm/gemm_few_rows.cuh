// A product of few rows whose B goes from global memory straight into the fragments of mma.sync. A sum may
// take its terms in any order, so a lane's 16 bytes stand for whichever K the fragment expects. The warps of
// a block share out K.
#pragma once

#include "gemm/few_rows.cuh"

namespace kiln {

// `Weights` loads a lane's chunks of B, and multiplies them. PlainWeights shows its members.
template <class Config, class Weights>
class RowStream {
  using Product = FewRows<Config>;
  using Place = typename Product::Place;
  static constexpr int kWarps = Config::kThreads / kWarpSize;

  // A quad's four chunks are a slice of K. In a batch, each warp takes kSlices that follow each other.
  static constexpr int kSlices = Config::kSlices;
  static constexpr int kSliceK = 4 * Weights::kChunkK;
  static constexpr int kBatchK = kWarps * kSlices * kSliceK;

 public:
  KILN_DEVICE RowStream(const Product& product, const Weights& weights)
      : product_(product), weights_(weights) {}

  // The next batch is in flight during the prologue, and while a tile ends. A second would gain nothing: the
  // compiler gives all the loads one scoreboard, so a warp waits for them all.
  KILN_DEVICE void run() const {
    Place place = Product::first_place();
    Batch batch;
    if constexpr (Config::kReadsAhead) read_ahead([&] { batch = load(place); });
    pdl_wait(/*launches_dependents=*/false);
    // The prologue's loads would otherwise queue behind those of B.
    const auto held = product_.prologue.load();
    auto inputs = product_.load_inputs(place);
    if constexpr (!Config::kReadsAhead) batch = load(place);
    weights_.prepare();
    product_.prologue.template stage<typename Weights::OrderOfA>(held);

    f32 accumulators[4] = {};
#pragma unroll 1
    while (product_.has(place)) {
      multiply(accumulators, batch, place);
      const Place next = after(place);
      batch = load(next);
      // A launch takes about as long as a batch, so the next kernel's loads then follow the last of these.
      if (!product_.has(after(after(next)))) pdl_launch_dependents();
      if (next.k == 0) {
        product_.template finish_tile<kWarps>(accumulators, place, inputs);
        inputs = product_.load_inputs(next);
      }
      place = next;
    }
  }

 private:
  struct Batch {
    typename Weights::Chunk upper[kSlices], lower[kSlices];
  };

  KILN_DEVICE Place after(Place place) const { return product_.after(place, kBatchK); }

  KILN_DEVICE static int own_k(Place place, int slice) {
    return place.k + (thread_index() / kWarpSize * kSlices + slice) * kSliceK +
           thread_index() % 4 * Weights::kChunkK;
  }

  KILN_DEVICE Batch load(Place place) const {
    const int quad = thread_index() % kWarpSize / 4;
    const auto upper = product_.column_of(place, quad);
    const auto lower = product_.column_of(place, quad + 8);
    Batch batch = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const int k = own_k(place, slice);
      if (k >= product_.k() || !product_.has(place)) continue;
      batch.upper[slice] = weights_.load(0, upper, k);
      batch.lower[slice] = weights_.load(Product::kParts - 1, lower, k);
    }
    return batch;
  }

  KILN_DEVICE void multiply(f32 (&accumulators)[4], const Batch& batch, Place place) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      weights_.multiply(accumulators, batch.upper[slice], batch.lower[slice], own_k(place, slice));
    }
  }

  const Product& product_;
  const Weights& weights_;
};

template <class Config>
struct PlainWeights {
  using Chunk = Word<16>;
  using OrderOfA = NaturalOrder;
  static constexpr int kChunkK = 8;

  const FewRows<Config>& product;

  // The whole block calls this, and then passes a barrier.
  KILN_DEVICE void prepare() const {}

  KILN_DEVICE Chunk load(int part, typename FewRows<Config>::Column column, int k) const {
    return load_global<16>(product.b[part].address(join(column, Coord<int, 1>{k})));
  }

  // The whole warp calls this. Beyond K, the chunks are zeros.
  KILN_DEVICE void multiply(f32 (&accumulators)[4], const Chunk& upper, const Chunk& lower, int k) const {
    const Word<16> a =
        k < product.k() ? *product.prologue.staged(thread_index() % kWarpSize / 4, k / 8) : Word<16>{};
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      mma_sync<typename Config::Half>(
          accumulators, {upper.parts[i], lower.parts[i], upper.parts[i + 1], lower.parts[i + 1]}, a.parts[i],
          a.parts[i + 1]);
    }
  }
};

template <class Config>
struct GemmFewRows {
  FewRows<Config> product;

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const PlainWeights<Config> weights = {product};
    RowStream<Config, PlainWeights<Config>>(product, weights).run();
  }
};

}  // namespace kiln
