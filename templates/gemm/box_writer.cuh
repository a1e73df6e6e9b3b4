// Writes a warp's accumulators through a light epilogue with one output. The formula runs on the accumulators
// where they are, and TMA carries the results away while the warp starts on its next tile.
#pragma once

#include "gemm/pipeline.cuh"

namespace kiln {

template <int Rank>
struct BoxedCoord : Coord<i64, Rank> {
  char* place;  // In the box.
};

// The formula's output. Its tensor map is the kernel's first.
template <class T, int BatchRank>
struct Boxed {
  using Element = T;

  Positions<int, BatchRank> planes;

  KILN_DEVICE void store(BoxedCoord<BatchRank + 2> at, const T (&pair)[2]) const {
    *reinterpret_cast<Word<sizeof(pair)>*>(at.place) = bits_as<Word<sizeof(pair)>>(pair);
  }
};

template <class Config>
class BoxWriter {
  using Formula = typename Config::EpilogueFormula;
  using Tile = typename Product<Config>::Tile;
  static constexpr int kElementBytes = sizeof(typename decltype(Formula::out0)::Element);
  static constexpr int kBoxColumns = kRowBytes / kElementBytes;
  static constexpr int kBoxBytes = 16 * kRowBytes;
  static constexpr int kBoxes = Config::kStagingBytes / kBoxBytes;
  static constexpr int kPairs = kBoxColumns / 4;  // That a thread has in a box.

 public:
  static constexpr int kMaps = 1;

  KILN_DEVICE BoxWriter(const Product<Config>& product, const Pipeline<Config>& pipeline,
                        const TensorMap* maps)
      : product_(product),
        pipeline_(pipeline),
        map_(maps[0]),
        boxes_(pipeline.end_of_stages() + pipeline.warp() * Config::kStagingBytes) {}

  KILN_DEVICE void prefetch(const Tile& /*tile*/) const {}

  KILN_DEVICE void write(const Tile& tile, const typename Pipeline<Config>::Accumulators& accumulators) {
    const int plane = product_.epilogue.formula.out0.planes.template load<1>(tile.batch)[0];
#pragma unroll
    for (int slab = 0; slab < Pipeline<Config>::kSlabs; ++slab) {
#pragma unroll
      for (int column = 0; column < Config::kTileN; column += kBoxColumns) {
        if (int(tile.column) + column >= int(product_.n)) break;
        write_box(tile, {int(tile.column) + column, int(tile.row) + pipeline_.first_row(slab), plane},
                  accumulators[slab] + column / 2);
      }
    }
  }

  KILN_DEVICE void finish() const {
    if (elect_sync()) tma_store_wait_read<0>();
  }

 private:
  KILN_DEVICE void write_box(const Tile& tile, Corner corner,
                             const typename Config::Accumulator* accumulators) {
    const Formula& formula = product_.epilogue.formula;
    char* const box = boxes_ + next_ * kBoxBytes;
    next_ = (next_ + 1) % kBoxes;
    const int lane = lane_index();
    BoxedCoord<Config::kBatchRank + 2> at[kPairs];
    typename Formula::template Inputs<2> inputs[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int row = i % 2 * 8 + lane / 4;
      const int column = i / 2 * 8 + lane % 4 * 2;
      const Coord<i64, 2> inside = {minimum(corner.row + row, int(product_.m) - 1),
                                    minimum(corner.column + column, int(product_.n) - 2)};
      at[i] = {join(tile.batch, inside), box + swizzled(row, column * kElementBytes)};
      inputs[i] = formula.template load<2>(at[i]);
    }

    if (elect_sync()) tma_store_wait_read<kBoxes - 1>();
    sync_warp();
#pragma unroll
    for (int i = 0; i < kPairs; ++i) formula.store(at[i], inputs[i], accumulators + 2 * i);
    fence_proxy_async();
    sync_warp();
    if (elect_sync()) tma_store(map_, clipped(tile, corner), box);
  }

  // TMA clips a box only at the edge of a plane. So for segments, plane p is the 16 rows that end at row p.
  KILN_DEVICE Corner clipped(const Tile& tile, Corner corner) const {
    if constexpr (!Product<Config>::kIsBySegments) return corner;
    const int rows = maximum(minimum(int(product_.bottom(tile)) - corner.row, 16), 0);
    return {corner.column, 16 - rows, corner.row + rows};
  }

  const Product<Config>& product_;
  const Pipeline<Config>& pipeline_;
  const TensorMap& map_;
  char* const boxes_;
  u32 next_ = 0;
};

}  // namespace kiln
