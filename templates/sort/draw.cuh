// Draws a token from each row of logits that are sorted, the largest first. A block walks along its row to
// add up the weights, again to find where top-p cuts them, and once more to find the token.
#pragma once

#include "prelude/block_scan.cuh"
#include "prelude/epilogue.cuh"
#include "prelude/reducers.cuh"

namespace kiln {

struct DrawSettings {
  f32 temperature;
  i64 top_k;
  f32 top_p;
  f32 uniform;
};

template <class Config>
struct Draw {
  using Row = Coord<i64, Config::kRowRank>;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kRun = 4;

  Space<i64, Config::kRowRank> rows;
  i64 length;
  Tensor<f32, Config::kRowRank + 1> logits;
  Tensor<i64, Config::kRowRank + 1> tokens;
  typename Config::Source source;  // It gives a row's DrawSettings.
  Epilogue<Config> epilogue;

  struct Weights {
    const f32* logits;
    i64 stride, count;
    f32 largest, temperature;

    KILN_DEVICE f32 operator[](i64 rank) const {
      const f32 logit = bits_as<f32>(load_global<4>(logits + minimum(rank, count - 1) * stride));
      const f32 weight = logit == largest         ? 1
                         : logit == lowest<f32>() ? 0
                                                  : exp((logit - largest) / temperature);
      return rank < count ? weight : 0;
    }
  };

  // A token, and the sum of the weights up to it.
  struct Stop {
    i64 rank;
    f32 sum;
  };

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const Row row = rows.locate(block_index());
    const auto first = join(row, Coord<i64, 1>{});
    pdl_wait();
    const DrawSettings settings = source.apply(source.template load<1>(first), 0);
    const Weights weights = {logits.address(first), logits.strides[Config::kRowRank],
                             settings.top_k > 0 ? minimum(settings.top_k, length) : length,
                             logits.template load<1>(first)[0], settings.temperature};
    i64 rank = 0;
    if (settings.temperature > 0 && !is_nan(weights.largest)) {
      f32 kept = total_of(weights);
      if (settings.top_p < 1) kept = reach(weights, settings.top_p * kept).sum;
      rank = reach(weights, settings.uniform * kept).rank;
    }
    if (thread_index() > 0) return;
    const i64 results[] = {tokens.template load<1>(join(row, Coord<i64, 1>{rank}))[0]};
    epilogue.store(first, results);
  }

  KILN_DEVICE static f32 total_of(const Weights& weights) {
    f32 own = 0;
#pragma unroll 4
    for (i64 rank = thread_index(); rank < weights.count; rank += kThreads) own += weights[rank];
    const f32 total = prefix_in_block<kThreads>(Sum<f32>(), own).total;
    sync_block();
    return total;
  }

  // The first token with a weight at which the sum reaches `goal`. If rounding leaves the sum short, the
  // first of all, with the whole sum.
  KILN_DEVICE static Stop reach(const Weights& weights, f32 goal) {
    const auto earlier = [](Stop x, Stop y) { return y.sum == 0 || (x.sum != 0 && x.rank < y.rank) ? x : y; };
    f32 carry = 0;
#pragma unroll 1
    for (i64 first = 0; first < weights.count; first += kRun * kThreads) {
      const i64 rank = first + kRun * thread_index();
      f32 sums[kRun + 1] = {};
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i + 1] = sums[i] + weights[rank + i];
      const Prefix<f32> prefix = prefix_in_block<kThreads>(Sum<f32>(), sums[kRun]);
      Stop own = {};
#pragma unroll
      for (int i = kRun - 1; i >= 0; --i) {
        const f32 sum = carry + (prefix.before + sums[i + 1]);
        if (sum >= goal && sums[i + 1] > sums[i]) own = {rank + i, sum};
      }
      const Stop stop = prefix_in_block<kThreads>(earlier, own).total;
      if (stop.sum != 0) return stop;
      carry += prefix.total;
    }
    return {0, carry};
  }
};

}  // namespace kiln
