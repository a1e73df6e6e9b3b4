// Takes a warp's accumulators through an epilogue that reduces rows.
#pragma once

#include "gemm/pipeline.cuh"
#include "gemm/strip.cuh"

namespace kiln {

template <class Config>
class StripWriter {
  using Tile = typename Product<Config>::Tile;

 public:
  static constexpr int kMaps = 0;

  KILN_DEVICE StripWriter(const Product<Config>& product, const Pipeline<Config>& pipeline,
                          const TensorMap* /*maps*/)
      : product_(product), pipeline_(pipeline) {}

  KILN_DEVICE void prefetch(const Tile& /*tile*/) const {}

  KILN_DEVICE void write(const Tile& tile,
                         const typename Pipeline<Config>::Accumulators& accumulators) const {
#pragma unroll
    for (int slab = 0; slab < Pipeline<Config>::kSlabs; ++slab) {
#pragma unroll
      for (int strip = 0; strip < Config::kTileN / kStripWidth; ++strip) {
        reduce_strip(product_, tile, pipeline_.first_row(slab), strip * kStripWidth,
                     bits_as<Strip<typename Config::Accumulator>>(accumulators[slab], strip));
      }
    }
  }

  KILN_DEVICE void finish() const {}

 private:
  const Product<Config>& product_;
  const Pipeline<Config>& pipeline_;
};

}  // namespace kiln
