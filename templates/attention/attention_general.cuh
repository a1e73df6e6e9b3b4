// Attention of any dtype, size and strides, on the ordinary cores. A warp takes a row. Its lanes score a key
// each, and then add up the values a few columns each.
#pragma once

#include "attention/attention.cuh"

namespace kiln {

template <class Config>
struct AttentionGeneral {
  using Real = typename Config::Real;
  using Softmax = OnlineSoftmax<Real, false>;
  static constexpr int kColumnsPerLane = 8;

  Attention<Config> attention;
  QueryOrder<Config> order;
  i64 blocks;
  i64 head_size, value_size;
  Tensor<typename Config::Query, 4> q;
  Tensor<typename Config::Key, 4> k;
  Tensor<typename Config::Value, 4> v;

  KILN_DEVICE static int lane() { return thread_index() % kWarpSize; }

  template <class T>
  KILN_DEVICE static Real read(const Tensor<T, 4>& tensor, Coord<i64, 4> at) {
    return convert<Real>(tensor.template load<1>(at)[0]);
  }

  KILN_DEVICE void run() const {
    pdl_wait();
#pragma unroll 1
    for (i64 index = block_index(); index < order.size(); index += blocks) {
      const QueryTile tile = order.locate(attention.sequences, index);
      if (tile.rows.begin + thread_index() / kWarpSize >= tile.rows.end) continue;
      const Row row = attention.sequences.row(tile, thread_index() / kWarpSize);
#pragma unroll 1
      for (i64 first = 0; first < maximum(value_size, 1ll); first += kWarpSize * kColumnsPerLane) {
        attend(tile, row, first + lane());
      }
    }
  }

  KILN_DEVICE void attend(const QueryTile& tile, const Row& row, i64 first_column) const {
    const Interval seen = attention.sequences.seen_from(tile, row.position);
    Denominator<Real> total = Softmax().identity();
    Real sums[kColumnsPerLane] = {};
#pragma unroll 1
    for (int key = seen.begin + lane(); key - lane() < seen.end; key += kWarpSize) {
      const KeyPlace place = attention.sequences.place_of(tile, key, key < seen.end);
      const Denominator<Real> own = {key < seen.end ? score(tile, row, key, place) : lowest<Real>(), 1};
      Denominator<Real> merged = own;
#pragma unroll
      for (int distance = 1; distance < kWarpSize; distance *= 2) {
        merged = Softmax()(merged, exchange_in_warp(merged, distance));
      }
      merged = Softmax()(total, merged);
#pragma unroll
      for (Real& sum : sums) sum *= rescaling(total, merged);
      add_values(sums, tile, first_column, {rescaling(own, merged), place});
      total = merged;
    }
    const Real factor = attention.results.normalise(tile, row, total, first_column == 0);
#pragma unroll
    for (int i = 0; i < kColumnsPerLane; ++i) {
      const i64 column = first_column + i * kWarpSize;
      if (column < value_size) {
        attention.results.template store<1>(tile, row, column, true, {sums[i]}, factor);
      }
    }
  }

  KILN_DEVICE Real score(const QueryTile& tile, const Row& row, int key, KeyPlace place) const {
    bool is_out_of_range = false;
    Real result = lowest<Real>();
    if (attention.formulas.keeps(tile, row, key, is_out_of_range)) {
      Real product = 0;
#pragma unroll 4
      for (i64 d = 0; d < (place.batch < 0 ? 0 : head_size); ++d) {
        product = fma(read(q, {tile.sequence, row.head, row.query, d}),
                      read(k, {place.batch, tile.key_head, place.key, d}), product);
      }
      result = attention.formulas.rescore(product * attention.formulas.read_scale(), tile, row, key,
                                          is_out_of_range);
    }
    if (is_out_of_range) attention.sequences.faults.report(Fault::index_out_of_range);
    return result;
  }

  KILN_DEVICE void add_values(Real (&sums)[kColumnsPerLane], const QueryTile& tile, i64 first_column,
                              Pair<Real, KeyPlace> own) const {
#pragma unroll 1
    for (int source = 0; source < kWarpSize; ++source) {
      const auto [weight, place] = exchange_in_warp(own, lane() ^ source);
#pragma unroll
      for (int i = 0; i < kColumnsPerLane; ++i) {
        const i64 column = first_column + i * kWarpSize;
        if (weight == 0 || place.batch < 0 || column >= value_size) continue;
        sums[i] = fma(weight, read(v, {place.batch, tile.key_head, place.key, column}), sums[i]);
      }
    }
  }
};

}  // namespace kiln
